"""Each interface on a quiet machine, then beside as many busy processes as there are cores.

python benchmarks/busy.py [PART OF A JOB'S NAME ...]
"""

import os
import subprocess
import sys
import tempfile
import uuid
from contextlib import chdir, contextmanager
from pathlib import Path

import joblib
from timing import report, timed

from ldareg_core import DistilledLDA, LDARegClassifier, TopicLinear, fit_topics, load_dataset
from ldareg_core.views.explorers import NeuronExplorer, PredictionExplorer, TopicExplorer

ROOT = Path(__file__).resolve().parents[1]


@contextmanager
def busy_cores():
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(joblib.cpu_count())]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def ldareg(*arguments):
    environment = os.environ | {"LDAREG_CACHE": str(Path(uuid.uuid4().hex).resolve())}  # nothing is reused
    command = [sys.executable, "-m", "ldareg_core.cli", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=environment)


def notebook(name):
    ldareg("run", ROOT / f"notebooks/{name}.ipynb", "-f", ROOT / f"params/{name}.smoke.yaml")


def jobs():
    reviews = load_dataset("movie-reviews").sample(frac=1, random_state=0)
    corpus = reviews.query("part == 'imdb'")["text"][:3000].tolist()
    sentences = reviews.query("part == 'rotten_tomatoes'")
    texts, labels = sentences["text"][:1000].tolist(), sentences["label"][:1000].tolist()
    sentences[:2500].assign(label=sentences["label"][:200]).to_csv("few.csv", index=False)
    topics = fit_topics(corpus, progress=False, random_state=0)

    def fit(**settings):
        return LDARegClassifier(topics, random_state=0, **settings).fit(texts, labels)

    def react(explorer, control, values):
        for value in values:
            getattr(explorer, control).value = value

    model, layer = fit(), TopicLinear(topics, 64)
    model.save("model")
    model.explain(texts[:1]), DistilledLDA(topics, max_epochs=1).fit(corpus[:20])  # loads the compiled code
    return {
        "fit_topics": lambda: fit_topics(corpus, progress=False, random_state=0),
        "fit, default": fit,
        "fit, paper's prior": lambda: fit(prior="paper", max_epochs=20),
        "fit, LSTM": lambda: fit(network="lstm", max_epochs=4),
        "predict": lambda: [model.predict(corpus) for _ in range(5)],
        "explain": lambda: model.explain(corpus),
        "neurons": lambda: model.neurons().class_entropy(texts, labels),
        "TopicLinear.fit_prior": lambda: layer.fit_prior(layer.encode(texts), labels),
        "DistilledLDA": lambda: DistilledLDA(topics, random_state=0).fit(corpus).transform(corpus),
        "TopicExplorer": lambda: react(TopicExplorer(model, texts), "topic", range(20)),
        "NeuronExplorer": lambda: react(NeuronExplorer(model, texts), "n_clusters", [2, 10, 20]),
        "PredictionExplorer": lambda: react(PredictionExplorer(model, texts), "text", corpus[:40]),
        "ldareg fit": lambda: ldareg("fit", "few.csv", "--encoder", "none", "--output", "new"),
        "ldareg predict": lambda: ldareg("predict", "model", "few.csv"),
        "notebook 00": lambda: notebook("00_quickstart"),
        "notebook 15": lambda: notebook("15_your_data"),
    }


if __name__ == "__main__":
    rows = []
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name, job in jobs().items():
            if any(part in name for part in sys.argv[1:] or [""]):
                quiet = timed(job)[1]
                with busy_cores():
                    busy = timed(job)[1]
                rows.append({"job": name, "quiet, s": quiet, "busy, s": busy, "ratio": busy / quiet})
    report(rows)
