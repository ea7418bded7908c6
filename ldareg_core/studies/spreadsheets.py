"""Tables as users bring them: a few thousand rows, a few labels, and no other corpus."""

import sys
import warnings
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from ldareg_core.encoders.choice import AUTO, ENGLISH
from ldareg_core.encoders.encoder import has_fast_half, open_encoder
from ldareg_core.evaluation.baselines import predict_test, tfidf_variants
from ldareg_core.evaluation.draws import Draw, Task
from ldareg_core.evaluation.linear import Featurize, choose_ridge, tuned_linear
from ldareg_core.evaluation.scores import score
from ldareg_core.examples import spelled_out
from ldareg_core.io.archives import data_folder
from ldareg_core.io.labelled import read_labelled
from ldareg_core.running.cache import cached
from ldareg_core.running.trials import run_trials
from ldareg_core.studies.corpus_models import cached_topics
from ldareg_core.studies.peers import dense_variants
from ldareg_core.studies.setfit_peer import setfit_vectors
from ldareg_core.studies.sources import corpus_texts, is_path
from ldareg_core.studies.tasks import TASKS, datasets_of, load_task
from ldareg_core.studies.verdicts import interval, verdict
from ldareg_core.topics.model import Topics
from ldareg_core.workflow.fitting import fit_table

MAX_ROWS = 4000
DEFAULT, NO_ENCODER, KEPT, PEER, SETFIT = (
    "default",
    "no encoder",
    "encoder kept",
    "encoder + linear",
    "SetFit",
)
ALL_NAMES = "codebook of all names"
# What `fit_table` is told, for each of our methods.
OURS: dict[str, dict[str, Any]] = {
    DEFAULT: {},
    NO_ENCODER: {},
    KEPT: {"keep_encoder": True},
    "no topics": {"terms": ("phrases", "vectors", "encoder", "names")},
    "no names": {"terms": ("phrases", "topics", "vectors", "encoder")},
    "no corpus": {"terms": ("phrases", "encoder", "names")},  # nor any unlabelled text to practise on
    ALL_NAMES: {},
}
# The headings of the National Library of Medicine's MeSH for which Ohsumed's codes stand.
_DISEASES = (
    "bacterial infections and mycoses; virus diseases; parasitic diseases; neoplasms; "
    "musculoskeletal diseases; digestive system diseases; stomatognathic diseases; "
    "respiratory tract diseases; otorhinolaryngologic diseases; nervous system diseases; eye diseases; "
    "urologic and male genital diseases; female genital diseases and pregnancy complications; "
    "cardiovascular diseases; hemic and lymphatic diseases; neonatal diseases and abnormalities; "
    "skin and connective tissue diseases; nutritional and metabolic diseases; endocrine diseases; "
    "immunologic diseases; disorders of environmental origin; animal diseases; "
    "pathological conditions, signs and symptoms"
)


def table_path(name: str) -> Path:
    """A path, or the name of a table in the data folder's `tables`."""
    found = [Path(name)] if Path(name).is_file() else sorted(data_folder().glob(f"tables/{name}.*"))
    if not found:
        raise FileNotFoundError(f"There is no table {name}, here or in {data_folder() / 'tables'}.")
    return found[0]


def sources(names: Sequence[str], corpus: str = "") -> list[str]:
    """What `load` reads, for a run's record."""
    tasks, tables = [n for n in names if n in TASKS], [str(table_path(n)) for n in names if n not in TASKS]
    return list(dict.fromkeys([*datasets_of(*tasks, corpus=corpus), *tables]))


def load(name: str, corpus: str = "", corpus_size: int | None = None) -> Task:
    """A table is deduplicated, shuffled and cut. Its last quarter is for testing, and the rest the corpus."""
    if name in TASKS:
        return load_task(name, corpus_size, corpus)
    with warnings.catch_warnings(action="ignore"):
        table = read_labelled(path := table_path(name)).dropna().drop_duplicates("text")
    table = table.sample(frac=1, random_state=0)[:MAX_ROWS]
    texts = table["text"].to_numpy(dtype=object)
    pool, test = np.split(np.arange(len(table)), [len(table) * 3 // 4])
    task = Task(path.name.split(".")[0], texts, table["label"].to_numpy(), test, pool, texts[pool].tolist())
    if is_path(corpus):
        documents = task.without_test_texts(corpus_texts(corpus, name))[:corpus_size]
        return Task(task.name, texts, task.labels, test, pool, documents)
    return task


def compare(
    tasks: Sequence[Task],
    label_counts: Sequence[int],
    methods: Sequence[str],
    seeds: Sequence[int],
    encoder: str,
) -> pd.DataFrame:
    """A row per trial. A label count of 0 is all labels."""
    parts = run_trials(_trials, [(*each, label_counts, methods, encoder) for each in product(tasks, seeds)])
    return pd.DataFrame([row for rows in parts for row in rows])


def _trials(task: Task, seed: int, label_counts: Sequence[int], methods: Sequence[str], encoder: str) -> list:
    draws = {str(count or "all"): task.draw(count or None, seed) for count in label_counts}
    return [
        {"task": task.name, "labels": count, "n_labels": len(draw.rows), "method": method, "seed": seed}
        | trial(draw, method, encoder)
        for count, draw in draws.items()
        if len(set(draw.labels)) > 1
        for method in methods
    ]


@cached
def trial(draw: Draw, method: str, encoder: str) -> dict[str, Any]:
    """`score` is accuracy; with several labels a text, macro F1; and for numbers, the correlation."""
    task, is_numeric = draw.task, draw.task.labels.dtype == float
    # A large corpus's topics are the same for every seed.
    seed = draw.seed * (task.name not in TASKS)
    topics = cached_topics(draw.corpus, random_state=seed, n_jobs=1, progress=False)
    name = None if method in (NO_ENCODER, "TF-IDF") else topics.with_encoder(draw.corpus, encoder).encoder
    predicted: Any
    found: dict[str, Any] = {"encoder": name}
    with warnings.catch_warnings(action="ignore"):
        if method in OURS:
            model = _fit(draw, topics, method, name)
            predicted = model.predict(draw.test_texts) if is_numeric else predict_test(model, draw)
        elif is_numeric:
            ridge = choose_ridge(_features(draw, method, name), task.labels, draw.rows)
            predicted = ridge(np.arange(len(draw.rows)), task.test)
        else:
            predicted = tuned_linear(draw, _features(draw, method, name))
        if not is_numeric:
            scores = score(task, predicted)
            return {"score": scores.get("accuracy", scores.get("macro_f1"))} | scores | found
        truth = task.labels[task.test]
        if method in OURS:
            low, high = model.predict_interval(draw.test_texts).T
            found["covered"] = np.mean((low <= truth) & (truth <= high))
    return {"score": np.corrcoef(truth, predicted)[0, 1]} | found


def _fit(draw: Draw, topics: Topics, method: str, encoder: str | None) -> Any:
    """By the function behind `ldareg fit`."""
    if encoder is not None:
        topics = topics.with_encoder([] if method == "no corpus" else draw.corpus, encoder)
    settings: dict[str, Any] = {"encoder": encoder, "numeric": draw.task.labels.dtype == float} | OURS[method]
    if method == ALL_NAMES:
        settings["codebook"] = _codebook(draw.task)
    table = pd.DataFrame({"text": draw.texts, "label": draw.labels})
    return fit_table(table, topics, n_folds=0, random_state=draw.seed, **settings).classifier


def _codebook(task: Task) -> dict[Any, str]:
    """Of names alone."""
    if task.name == "ohsumed":
        return {f"C{number:02}": name for number, name in enumerate(_DISEASES.split(";"), 1)}
    return {label: "" if spelled_out(label) else str(label) for label in task.coding.classes.tolist()}


def _features(draw: Draw, method: str, name: str | None) -> list[Featurize]:
    texts, rows = draw.task.texts, np.r_[draw.rows, draw.task.test]
    if name is None:
        return tfidf_variants(texts)
    vectors: NDArray = np.zeros((len(texts), (encoder := open_encoder(name)).width))
    if method == SETFIT:
        data = draw.texts.tolist(), draw.labels.tolist(), draw.test_texts.tolist()
        vectors[rows] = setfit_vectors(name, *data, draw.seed, has_fast_half(torch.device("cpu")))[0]
    else:
        vectors[rows] = encoder.encode(texts[rows].tolist())[:, : encoder.width]
    return dense_variants(vectors)


def usable_encoder(name: str) -> bool:
    """Where it is not, it prints why."""
    try:
        open_encoder(ENGLISH if name == AUTO else name)
    except OSError as error:
        print(f"All that needs an encoder is left out. {error}", file=sys.stderr)
        return False
    return True


def leads(results: pd.DataFrame, method: str, other: str, measure: str = "score") -> pd.Series:
    """In points, for each task, label count and seed that both have."""
    cells = results.pivot(index=["task", "labels", "seed"], columns="method", values=measure)
    return 100 * (cells[method] - cells[other]).dropna()


def mean_lead(results: pd.DataFrame, method: str, other: str, labels: int) -> pd.Series:
    """For each seed, over the tasks."""
    return leads(results[results["labels"] == str(labels)], method, other).groupby("seed").mean()


def headline(
    results: pd.DataFrame, methods: Sequence[str], labels: int, measure: str = "score"
) -> pd.DataFrame:
    """Mean scores in points, with a row per task and a column per method."""
    rows = results[results["labels"] == str(labels)]
    table = 100 * rows.pivot_table(measure, "task", "method", sort=False)
    return table[[method for method in methods if method in table]].round(1)


def ablation(results: pd.DataFrame, label_counts: Sequence[int]) -> pd.DataFrame:
    """What each change does to the default's mean score, in points, with the 95% interval over seeds."""
    changes = [
        method for method in OURS if method not in (DEFAULT, KEPT) and method in set(results["method"])
    ]
    rows = [
        (method, count, *interval(mean_lead(results, method, DEFAULT, count)))
        for count in label_counts
        for method in changes
    ]
    return pd.DataFrame(rows, columns=["method", "labels", "mean", "low", "high"]).round(1)


def verdicts(tables: pd.DataFrame, others: pd.DataFrame, large: pd.DataFrame, few: int, many: int) -> list:
    """On the main `tables`, `others` of another language or target, and tasks with a `large` corpus."""
    claims = [(tables, NO_ENCODER, "TF-IDF", many, 0.0), (tables, DEFAULT, PEER, many, 2.5)]
    claims += [(tables, DEFAULT, PEER, few, 7.0), (tables, KEPT, SETFIT, many, 1.5)]
    claims += [
        (rows, DEFAULT, PEER, many, 0.0) for _, rows in (others.groupby("task") if len(others) else ())
    ]
    found = []
    for rows, method, other, count, margin in claims:
        if {method, other} <= set(rows["method"]):
            place = f" on {rows['task'].iloc[0]}" * (rows["task"].nunique() == 1)
            claim = f"“{method}” leads “{other}”{f' by {margin:g}' * bool(margin)} at {count} labels{place}"
            found.append(verdict(claim, mean_lead(rows, method, other, count), "points", above=margin))
    for name, rows in large.groupby("task") if len(large) else ():
        gains = leads(rows, DEFAULT, NO_ENCODER, "auc").groupby("seed").mean()
        found.append(verdict(f"The encoder costs no AUC on {name}", gains, "points", above=-0.1))
    return found
