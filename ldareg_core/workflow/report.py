"""A fit's report as files: its page, and the tables to work on."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from ldareg_core.explain.contributions import aim_at, topic_support
from ldareg_core.io.outputs import Content, OutputFolder
from ldareg_core.labelling.sheets import sheet_bytes
from ldareg_core.views.explorers import markup
from ldareg_core.workflow.outcome import Outcome
from ldareg_core.workflow.report_page import report_page

TABLES = ("predictions", "shares", "shares_by", "to_label", "labels", "mislabels", "conflicts")
_SHEET = "to_label.csv"
_N_TEXTS = 1000


def unused_folder(stem: Path) -> Path:
    """A report's tables are there to be edited, so a later fit never writes over them."""
    names = (stem.name + (f"-{number}" if number > 1 else "") for number in count(1))
    return next(folder for name in names if not (folder := stem.with_name(name)).exists())


def write_report(outcome: Outcome, folder: Path) -> Path:
    output = OutputFolder(folder)
    output.write(
        _tables(outcome)
        | {"report.html": report_page(outcome, topics_by_label(outcome)).encode(errors="replace")}
    )
    return output.path / "report.html"


def write_tables(outcome: Outcome, folder: Path) -> None:
    """The tables that have rows. An earlier fit's are replaced, unless somebody has edited them."""
    OutputFolder(folder).write(_tables(outcome))


def _tables(outcome: Outcome) -> dict[str, Content]:
    tables = {name: getattr(outcome, name) for name in TABLES}
    return {f"{name}.csv": sheet_bytes(table) if len(table) else None for name, table in tables.items()}


def write_first_sheet(sheet: pd.DataFrame, folder: Path) -> Path:
    output = OutputFolder(folder)
    output.write({_SHEET: sheet_bytes(sheet)})
    return output.path / _SHEET


def earlier_sheets(folders: Sequence[Path], added: Sequence[Path] = ()) -> list[Path]:
    """Those in the reports that these folders hold, the oldest first."""
    found = {path.resolve() for folder in folders for path in folder.glob(f"*/{_SHEET}")}
    return sorted(found - {path.resolve() for path in added}, key=lambda path: path.parent.stat().st_mtime)


def topics_by_label(outcome: Outcome, n_topics: int = 4) -> pd.DataFrame:
    """For each label, the topics that most support it, with their share of all topics' support."""
    trained, prior = outcome.classifier.trained_, outcome.classifier.prior_fit_
    if prior is None or not prior.trusts_corpus:
        return pd.DataFrame()
    texts = outcome.table["text"].sample(min(len(outcome.table), _N_TEXTS), random_state=0).tolist()
    classes, directions = aim_at(trained, samples := outcome.classifier.encode(texts))
    labels = trained.labels.classes[classes]
    if outcome.is_numeric:
        labels = np.where(trained.logits(samples)[:, 0] > 0, "high", "low")
    totals = topic_support(trained, samples, directions).groupby(labels).sum().clip(lower=0)
    rows = [
        (label, markup.topic(trained.topics.titles, topic), f"{size / sizes.sum():.0%}")
        for label, sizes in totals.iterrows()
        for topic, size in sizes[sizes > 0].nlargest(n_topics).items()
    ]
    return pd.DataFrame(rows, columns=["label", "topic", "share of the label's support"]).set_index("label")
