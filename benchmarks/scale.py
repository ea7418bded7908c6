"""Time and peak memory at ten times the documents, labels or vocabulary. Each job has a process of its own.

python benchmarks/scale.py
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import peak_megabytes, report, timed

import ldareg_core

JOBS = [
    ("topics", "reviews, from disk", (10_000, 100_000)),
    ("labels", "labelled texts", (10_000, 100_000)),
    ("classes", "classes", (10, 100)),
    ("words", "words", (10_000, 100_000)),
]


def topics(size, folder):
    return timed(
        ldareg_core.fit_topics,
        ldareg_core.read_corpus(folder / f"{size}.txt"),
        progress=False,
        random_state=0,
    )[1]


def classifier(labels=2000, classes=10, words=10_000):
    """On texts drawn from 100 random topics, each of which belongs to a class."""
    rng, vocabulary = np.random.default_rng(0), np.array([f"w{j}" for j in range(words)])
    phi, main_topics = rng.dirichlet(np.full(words, 0.05), 100), rng.integers(100, size=labels)
    cumulative = (0.3 * phi + 0.7 * phi.mean(axis=0)).cumsum(axis=1)
    texts = [" ".join(vocabulary[np.searchsorted(cumulative[k, :-1], rng.random(40))]) for k in main_topics]
    model = ldareg_core.LDARegClassifier(ldareg_core.Topics(phi, vocabulary), device="cpu", random_state=0)
    return timed(model.fit, texts, main_topics % classes)[1]


def write_reviews(folder):
    reviews = (
        ldareg_core.load_dataset("imdb")["text"]
        .sample(frac=1, random_state=0)
        .str.replace(r"\s+", " ", regex=True)
    )
    for size in JOBS[0][2]:
        (folder / f"{size}.txt").write_text("\n".join(reviews[:size]), encoding="utf-8")


def in_process(*arguments):
    return json.loads(
        subprocess.run(
            [sys.executable, __file__, *map(str, arguments)], check=True, stdout=subprocess.PIPE
        ).stdout
    )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        job, size, folder = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
        seconds = (
            write_reviews(folder)
            if job == "write"
            else topics(size, folder)
            if job == "topics"
            else classifier(**{job: size})
        )
        print(json.dumps({"seconds": seconds, "peak MB": peak_megabytes()}))
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch:
        in_process("write", 0, scratch)
        report(
            [
                {"job": f"{size:,} {unit}"} | in_process(job, size, scratch)
                for job, unit, sizes in JOBS
                for size in sizes
            ]
        )
