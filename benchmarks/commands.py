"""The command line from start to exit, on film reviews, beside a scikit-learn script on the same file.

python benchmarks/commands.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from timing import report, timed

from ldareg_core import load_dataset

LDAREG = [sys.executable, "-m", "ldareg_core.cli"]
OPTIONS = ["--encoder", "none", "--output", "model"]
FIT = """
import pandas as pd, joblib
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
rows = pd.read_csv("few.csv").dropna()
joblib.dump(make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(rows["text"], rows["label"]), "tfidf")
"""
PREDICT = """
import sys, pandas as pd, joblib
pd.DataFrame(joblib.load("tfidf").predict_proba(pd.read_csv(sys.argv[1])["text"])).to_csv(sys.stdout)
"""


def measure(name, command, folder):
    seconds = timed(subprocess.run, command, cwd=folder, check=True, capture_output=True)[1]
    return {"command": name, "seconds": seconds}


if __name__ == "__main__":
    reviews = load_dataset("movie-reviews").query("part == 'imdb'").sample(frac=1, random_state=0)
    with tempfile.TemporaryDirectory() as scratch:
        reviews[:5000].assign(label=reviews["label"][:500]).to_csv(Path(scratch, "few.csv"), index=False)
        reviews[:10].to_csv(Path(scratch, "10.csv"), index=False)
        pd.concat([reviews] * 4).to_csv(Path(scratch, "100000.csv"), index=False)
        subprocess.run([sys.executable, "-c", FIT], cwd=scratch, check=True)
        commands = {
            "ldareg --help": [*LDAREG, "--help"],
            "ldareg fit, 500 labels in 5,000 reviews": [*LDAREG, "fit", "few.csv", *OPTIONS],
        }
        for size in (10, 100_000):
            commands[f"ldareg predict, {size:,} reviews"] = [*LDAREG, "predict", "model", f"{size}.csv"]
            commands[f"TF-IDF script, {size:,} reviews"] = [sys.executable, "-c", PREDICT, f"{size}.csv"]
        report([measure(name, command, scratch) for name, command in commands.items()])
