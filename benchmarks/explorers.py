"""How long each explorer takes to open and to react, in the kernel, on 20 Newsgroups with the default topics.

python benchmarks/explorers.py
"""

import pandas as pd
from timing import report, timed

from ldareg_core import LDARegClassifier
from ldareg_core.studies.corpus_models import cached_topics
from ldareg_core.studies.tasks import load_task
from ldareg_core.views.explorers import NeuronExplorer, PredictionExplorer, ResultExplorer, TopicExplorer


def main():
    task = load_task("20news")
    draw, texts, labels = task.draw(1000, seed=0), task.texts[task.test], task.labels[task.test]
    clf = LDARegClassifier(cached_topics(draw.corpus, random_state=0), random_state=0).fit(
        draw.texts, draw.labels
    )
    print(clf.topics)
    # Each explorer's arguments, and the values to give its controls in turn.
    plans = {
        TopicExplorer: (
            (clf, texts),
            {
                "topic": range(1, 275, 20),
                "relevance": [0, 1],
                "search": ["orbit", "gun control"],
                "name": ["Guns"],
            },
        ),
        NeuronExplorer: ((clf, texts), {"neuron": range(1, 128, 10), "n_clusters": [2, 10, 20]}),
        PredictionExplorer: (
            (clf, texts, labels),
            {"text": [*texts[:50], max(texts, key=len)], "label": [3, 7]},
        ),
        ResultExplorer: (
            ("outputs/reference/01_few_labels",),
            {"y": ["log_loss", "auc"], "x": ["task", "labels"]},
        ),
    }
    rows, still_open = [], []  # a new name redraws all explorers
    for kind, (arguments, changes) in reversed(plans.items()):
        explorer, opening = timed(kind, *arguments)
        still_open.append(explorer)
        reactions = pd.Series(
            [
                timed(setattr, getattr(explorer, name), "value", value)[1]
                for name, values in changes.items()
                for value in values
            ]
        )
        rows.append((kind.__name__, opening, 1000 * reactions.median(), 1000 * reactions.max()))
    report(pd.DataFrame(rows, columns=["explorer", "opens, s", "median, ms", "slowest, ms"]))


if __name__ == "__main__":
    main()
