"""How long the labelling explorer takes for an answer, in the kernel, at 1,000 labels among 20,000 texts.

python benchmarks/labelling.py [TABLE ...]

The peer refits a logistic regression on the same encoder's vectors, and predicts all texts.
"""

import tempfile
from pathlib import Path

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from tables import arguments, indicator, split
from timing import median_seconds, report, timed

from ldareg_core.encoders.encoder import open_encoder
from ldareg_core.views.explorers import LabellingExplorer

N_LABELS, N_ANSWERS = 1000, 50


def measure(name, folder):
    table, _, topics = split(name, 20_000, most=1)
    start = table.assign(label=table["label"][:N_LABELS])
    vectors = (encoder := open_encoder(topics.encoder)).encode(table["text"].tolist())[:, : encoder.width]
    explorer, opening = timed(LabellingExplorer, start, folder / f"{name}.csv", topics=topics)
    session = explorer.session
    answers = pd.Series(
        [timed(explorer._answer, table["label"][session.question.at])[1] for _ in range(N_ANSWERS)]
    )

    peer, labels = LogisticRegression(alpha=0.1, max_iter=1000), start["label"][:N_LABELS]
    if session.several:
        peer, labels = OneVsRestClassifier(peer), indicator(labels, session.coach.classes)
    its = median_seconds(lambda: peer.fit(vectors[:N_LABELS], labels).predict_proba(vectors), 3)
    sizes = {"table": name, "texts": len(table), "classes": len(session.coach.classes), "opens, s": opening}
    times = {"the peer's": its, "answer, median": answers.median(), "slowest": answers.max()}
    return sizes | {f"{key}, ms": 1000 * seconds for key, seconds in times.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        report(
            [
                measure(name, Path(folder))
                for name in arguments(__doc__, ["thucnews", "goemotions", "banking77"], 1).tables
            ]
        )
