"""A fit's report: one page that explains the model, and the tables to work on."""

from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from ldareg_core.explain.contributions import aim_at, topic_support
from ldareg_core.io.export import as_csv
from ldareg_core.io.outputs import Content, OutputFolder
from ldareg_core.views.explorers import markup
from ldareg_core.views.explorers.explanation import explanation
from ldareg_core.views.page import whole_page
from ldareg_core.workflow.fitting import Outcome
from ldareg_core.workflow.predicting import predict_table

_N_TEXTS, _N_EXAMPLES, _N_ROWS = 1000, 4, 10
_TOPICS = (
    "A topic is a group of words that occur together. If one is a shortcut, such as a signature, "
    "fit again with <code>--without-topic</code> and its number."
)


def unused_folder(stem: Path) -> Path:
    """A report's tables are there to be edited, so a later fit never writes over them."""
    names = (stem.name + (f"-{number}" if number > 1 else "") for number in count(1))
    return next(folder for name in names if not (folder := stem.with_name(name)).exists())


def write_report(outcome: Outcome, folder: Path) -> Path:
    parts = ["<h1>The model</h1>"]
    parts += [
        f"<p>{markup.escape(p)}</p>" if isinstance(p, str) else _table(p.reset_index())
        for p in outcome.sections()
    ]
    subject = "high and low values" if outcome.is_numeric else "each label"
    if len(topics := topics_by_label(outcome)):
        parts += [f"<h2>The topics behind {subject}</h2>", f"<p>{_TOPICS}</p>", _table(topics.reset_index())]
    else:
        parts.append(
            "<p>The labels show no clear link to the topics. Trust the words below more than the topics.</p>"
        )
    parts.append("<h2>Some predictions, explained</h2>")
    parts += [markup.page(explanation(outcome.classifier, text)) + "<hr>" for text in _examples(outcome)]
    for title, table in {
        "Worth labelling next": outcome.to_label,
        "Likely mislabels": outcome.mislabels,
    }.items():
        if len(table):
            parts += [
                f"<h2>{title}</h2>",
                _table(table[:_N_ROWS].assign(text=table["text"].map(markup.excerpt))),
            ]
    page = whole_page("LDA-Reg report", "".join(parts)).encode(errors="replace")
    output = OutputFolder(folder)
    output.write(_tables(outcome) | {"report.html": page})
    return output.path / "report.html"


def write_tables(outcome: Outcome, folder: Path) -> None:
    """The tables that have rows. An earlier fit's are replaced, unless somebody has edited them."""
    OutputFolder(folder).write(_tables(outcome))


def _tables(outcome: Outcome) -> dict[str, Content]:
    tables = {name: getattr(outcome, name) for name in ("predictions", "to_label", "mislabels")}
    # Excel reads UTF-8 only behind a byte order mark.
    return {
        f"{name}.csv": as_csv(table).encode("utf-8-sig", errors="replace") if len(table) else None
        for name, table in tables.items()
    }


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


def _examples(outcome: Outcome) -> list[str]:
    """Texts of ordinary length: the surest for each of the first few labels, or the highest and lowest."""
    texts = outcome.predictions["text"] if len(outcome.predictions) >= _N_ROWS else outcome.table["text"]
    texts = texts[:_N_TEXTS][lambda first: first.str.len() <= max(first.str.len().median(), 600)].tolist()
    if outcome.is_numeric:
        values = predict_table(outcome.classifier, texts)["label"]
        return list(
            dict.fromkeys(texts[row] for row in [*values.nlargest(2).index, *values.nsmallest(2).index])
        )
    surest = outcome.classifier.predict_proba(texts).argmax(axis=0)
    return [texts[row] for row in dict.fromkeys(surest[:_N_EXAMPLES])]


def _table(table: pd.DataFrame) -> str:
    return table.round(3).to_html(index=False, border=0)
