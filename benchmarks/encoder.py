"""Learning from a sentence encoder, beside what a user would run instead, at 250 labels among 3,000 rows.

python benchmarks/encoder.py TABLE ... [--setfit]

A table is a path, or a name under LDAREG_DATA/tables. Each command starts with no text encoded.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import torch
from timing import median_seconds, report, timed

from ldareg_core import load
from ldareg_core.encoders.choice import ENGLISH
from ldareg_core.encoders.encoder import has_fast_half
from ldareg_core.studies import spreadsheets
from ldareg_core.studies.corpus_models import load_minilm
from ldareg_core.studies.setfit_peer import setfit_vectors
from ldareg_core.workflow.fitting import fit_table

SCRIPT = f"""
import pandas as pd
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
rows = pd.read_csv("table.csv")
vectors, known = SentenceTransformer({ENGLISH!r}).encode(rows["text"].tolist()), rows["label"].notna()
grid = dict(alpha=[3, 1, 0.3, 0.1, 0.03, 0.01, 0.001])
search = GridSearchCV(LogisticRegression(max_iter=1000), grid, cv=KFold())
search.fit(vectors[known], rows["label"][known]).predict(vectors)
"""


def measure(name, with_setfit, folder):
    draw = spreadsheets.load(name).draw(250, seed=0)
    task, texts = draw.task, draw.test_texts.tolist()
    table = pd.DataFrame({"text": task.texts[task.pool]}).assign(label=pd.Series(draw.labels, draw.rows))
    table.to_csv(folder / "table.csv", index=False)

    def run(*arguments):
        os.environ["LDAREG_CACHE"] = tempfile.mkdtemp(dir=folder)
        return timed(
            subprocess.run, [sys.executable, *arguments], cwd=folder, check=True, capture_output=True
        )[1]

    script, ours = run("-c", SCRIPT), run("-m", "ldareg_core.cli", "fit", "table.csv", "--output", "model")
    model, encoder = load(folder / "model"), load_minilm()
    predicting = median_seconds(partial(model.predict_proba, texts), 9)
    row = {"table": task.name, "fit, s": ours, "× the script's time": ours / script}
    row["accuracy"] = model.score(texts, task.labels[task.test])
    row["predicts × the encoder"] = timed(encoder.encode, texts)[1] / predicting
    if with_setfit:
        os.environ["LDAREG_CACHE"] = tempfile.mkdtemp(dir=folder)
        labelled = table.dropna()
        topics = model.topics.with_encoder(table["text"][table["label"].isna()])
        row["kept, s"] = timed(fit_table, labelled, topics, n_folds=0, keep_encoder=True)[1]
        in_half = has_fast_half(torch.device("cpu"))
        theirs = setfit_vectors(
            ENGLISH, labelled["text"].tolist(), labelled["label"].tolist(), [], 0, in_half
        )[1]
        row["trains × SetFit"] = theirs / row["kept, s"]
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--setfit", action="store_true", help="also time --keep-encoder against SetFit")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        report([measure(name, arguments.setfit, Path(scratch)) for name in arguments.tables])
