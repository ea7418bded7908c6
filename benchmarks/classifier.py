"""The default classifier on 1,000 labels: the rate of prediction from raw text.

python benchmarks/classifier.py [TASK ...]
"""

import argparse
from functools import partial

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from timing import median_seconds, report

from ldareg_core import LDARegClassifier
from ldareg_core.studies.corpus_models import cached_topics, load_minilm
from ldareg_core.studies.tasks import load_task


def measure(name, minilm):
    task = load_task(name)
    draw, texts = task.draw(1000, seed=0), task.texts[task.test].tolist()
    ours = LDARegClassifier(cached_topics(draw.corpus, random_state=0), device="cpu", random_state=0)
    ours.fit(draw.texts, draw.labels)
    if task.coding.is_multilabel:
        linear, labels = OneVsRestClassifier(LogisticRegression()), task.coding.indicator(draw.labels)
    else:
        linear, labels = LogisticRegression(), draw.labels
    tfidf = make_pipeline(TfidfVectorizer(sublinear_tf=True), linear).fit(draw.texts, labels)

    def rate(predict, batch, repeats):
        return len(batch) / median_seconds(partial(predict, batch), repeats)

    our_rate = rate(ours.predict_proba, texts, 9)
    return {
        "task": name,
        "texts/s": our_rate,
        "× TF-IDF + linear": our_rate / rate(tfidf.predict_proba, texts, 9),
        "× MiniLM (encoding alone)": our_rate / rate(minilm.encode, texts[:500], 1),
        "one text, ms": 1000 / rate(ours.predict_proba, texts[:1], 99),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["polarity", "20news", "ohsumed"])
    names, model = parser.parse_args().tasks, load_minilm()
    report([measure(name, model) for name in names])
