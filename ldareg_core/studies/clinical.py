"""Disease prediction (§7.5, Table 3): the models and baselines on held-out patients."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.classifier import LDARegClassifier
from ldareg_core.evaluation.baselines import tfidf
from ldareg_core.evaluation.intervals import interval_of, resampled_auc
from ldareg_core.evaluation.linear import tuned_linear
from ldareg_core.io.clinical.records import Records
from ldareg_core.studies.methods import LAZY_EM
from ldareg_core.studies.tasks import records_task
from ldareg_core.studies.verdicts import AUC_MARGIN, judge
from ldareg_core.topics.model import Topics

COPY = "copy earlier diagnoses"
_PAPER = {"prior": "paper", "strength": 1.0, "alpha": 1.0} | LAZY_EM  # §7.4


def name_topics(topics: Topics, matches: pd.DataFrame) -> Topics:
    """Each topic by the plain wordings of its top features. `matches` is the literature's."""
    wordings = dict(zip(matches["name"], matches["wording"], strict=True))
    tops = {
        topic: dict.fromkeys(filter(None, row.map(wordings)))
        for topic, row in topics.top_words(10).iterrows()
    }
    return topics.rename({topic: ", ".join(list(top)[:3]) for topic, top in tops.items()})


def fit_models(records: Records, topics: Topics, seed: int, **settings: Any) -> dict[str, LDARegClassifier]:
    """The paper's prior and L2 at the paper's strengths, and the default; each with its control."""
    variants: dict[str, tuple[Topics, dict[str, Any]]] = {
        "correlated": (topics, {}),
        "correlated, shuffled": (topics.shuffled(seed), {}),
        "paper": (topics, _PAPER),
        "paper, shuffled": (topics.shuffled(seed), _PAPER),
        "L2": (topics, {"prior": "l2"}),
    }
    return {
        name: LDARegClassifier(each, random_state=seed, **settings, **options).fit(
            records.train.events, records.train.labels
        )
        for name, (each, options) in variants.items()
    }


def held_out_auc(
    records: Records, models: Mapping[int, Mapping[str, LDARegClassifier]]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row per method and seed; and the means over seeds, in each resample of the test patients."""
    test, task = records.test, records_task("records", records, [])
    order = pd.Index(task.coding.classes).get_indexer(test.labels.columns)
    by_seed = {}
    for seed, fitted in models.items():
        scores: dict[str, NDArray] = {
            name: model.predict_proba(test.events) for name, model in fitted.items()
        }
        draw = task.draw(None, seed)
        scores["TF-IDF"] = tuned_linear(draw, tfidf(draw)[:1]).probabilities[:, order]
        by_seed[seed] = resampled_auc(
            test.labels.to_numpy(), scores | {COPY: test.earlier.to_numpy()}, test.patients
        )
    rows = [
        {"method": name, "seed": seed, "auc": auc}
        for seed, table in by_seed.items()
        for name, auc in table.loc[0].items()
    ]
    return pd.DataFrame(rows), pd.concat(by_seed.values()).groupby(level=0).mean()


def auc_intervals(resampled: pd.DataFrame) -> pd.DataFrame:
    rows = {name: interval_of(column) for name, column in resampled.items()}
    return pd.DataFrame(rows, index=["auc", "low", "high"]).T.rename_axis("method").round(3)


def leads(claim: str, resampled: pd.DataFrame, method: str, other: str, n_patients: int) -> dict[str, Any]:
    """A verdict from the paired interval over patients. A handful of patients bound nothing."""
    mean, low, high = interval_of(100 * (resampled[method] - resampled[other]))
    if n_patients < 30:
        low, high = -np.inf, np.inf
    return judge(claim, (mean, low, high), "AUC points", above=0, margin=AUC_MARGIN)


def risk_topics(
    models: Mapping[str, LDARegClassifier], records: Records, n_patients: int = 3
) -> pd.DataFrame:
    """Table 3: the diagnosis whose risk a held-out patient's record raises most, and the topics behind it.

    It holds the models' outputs alone: no identifier, event or recorded diagnosis.
    """
    samples = records.test.events[np.unique(records.test.patients, return_index=True)[1][:n_patients]]
    rows, reference = [], records.train.events[:2000]
    for name, model in models.items():
        risks = model.predict_proba(samples)
        raised = (risks - model.predict_proba(reference).mean(axis=0)).argmax(axis=1)
        top = model.neurons().representative(samples, labels=model.classes_[raised], reference=reference)
        for row in top.itertuples():
            label = raised[row.document]
            predicted = f"{model.classes_[label]}: {risks[row.document, label]:.0%}"
            rows.append((name, row.document + 1, predicted, row.neuron, row.name))
    index = ["model", "patient", "predicted", "neuron"]
    return pd.DataFrame(rows, columns=[*index, "topic"]).set_index(index)
