"""A fit's report as one page, for a colleague who was not there."""

import numpy as np
import pandas as pd

from ldareg_core import __version__
from ldareg_core.labelling.curves import advice
from ldareg_core.views import printed
from ldareg_core.views.explorers import charts, markup
from ldareg_core.views.explorers.explanation import explanation
from ldareg_core.views.page import whole_page
from ldareg_core.workflow.glossary import glossary
from ldareg_core.workflow.outcome import Outcome, Section, counted
from ldareg_core.workflow.predicting import predict_table

_N_TEXTS, _N_EXAMPLES, _N_ROWS = 1000, 2, 5
_MOST_LABELS, _MOST_SHARES = 12, 200  # in a matrix; and rows of the shares by a column
_TOPICS = (
    "A topic is a group of words that occur together. A label's support is all that speaks for it. If a "
    "topic is a shortcut, such as a signature, fit again with --without-topic and its number."
)


def report_page(outcome: Outcome, topics: pd.DataFrame) -> str:
    """`topics` are those of `topics_by_label`."""
    source, validation = outcome.table.attrs.get("source", "a table"), outcome.validation
    job = "predicts a number for each text" if outcome.is_numeric else "labels texts"
    n_labels, title = outcome.table["label"].notna().sum(), f"A model for {source}"
    opening = (
        f"This model {job}. It was fitted to {counted(n_labels, 'labelled text')} of {source}, on "
        f"{outcome.time.day} {outcome.time:%B %Y at %H:%M %Z}, by LDA-Reg Workbench {__version__}."
    )
    sections = {
        "Where it goes wrong": _errors(outcome),
        "Would more labels help?": _curve(outcome),
        "The mean value" if outcome.is_numeric else "How common each label is": _shares(outcome),
        f"The topics behind {'high and low values' if outcome.is_numeric else 'each label'}": _topics(topics),
        "Some predictions, explained": "<hr>".join(
            markup.page(explanation(outcome.classifier, text)) for text in _examples(outcome)
        ),
        "What to do next": _next_steps(outcome),
        "All scores": _parts([*outcome.on_scores(), *outcome.notes["thresholds"], outcome.thresholds])
        * bool(validation),
        "The data": _parts(outcome.on_data()),
    }
    body = f"<h1>{markup.escape(title)}</h1>" + _parts([opening])
    body += printed.bullets(validation.plainly()) if validation else ""
    body += _parts(
        [
            *outcome.notes["screening"],
            *(outcome.notes["scores"] if validation is None else outcome.notes["caution"]),
        ]
    )
    body += "".join(f"<h2>{heading}</h2>{content}" for heading, content in sections.items() if content)
    return whole_page(
        title, f"{body}<h2>Terms and columns</h2>{printed.definitions(glossary(outcome))}", printed.STYLE
    )


def _parts(parts: list[Section]) -> str:
    return "".join(
        f"<p>{printed.sentence(part)}</p>" if isinstance(part, str) else printed.table(part.reset_index())
        for part in parts
        if len(part)
    )


def _errors(outcome: Outcome) -> str:
    if (validation := outcome.validation) is None:
        return ""
    said = f"Each of {len(validation.rows):,} texts was predicted by a model that had not seen its label."
    if outcome.is_numeric:
        page = _parts([said])
    elif validation.coding.is_multilabel:
        page = _parts([f"{said} The table counts texts.", validation.confusion()])
    else:
        said += " A row counts the texts that have a label, by the label that the model gave them."
        page = _parts([f"{said} The blue ones are right."]) + printed.matrix(
            _shortened(validation.confusion())
        )
    errors = [_parts([row.sentence]) + markup.quotes([row.text]) for row in outcome.errors.itertuples()]
    title = "The largest errors" if outcome.is_numeric else "Typical errors"
    return page + f"<h3>{title}</h3>" * bool(errors) + "".join(errors)


def _shortened(counts: pd.DataFrame) -> pd.DataFrame:
    """The commonest labels, and one row and column for the rest."""
    if len(counts) <= _MOST_LABELS:
        return counts
    kept = counts.sum(axis=1).nlargest(_MOST_LABELS - 1).index
    names = [*kept, "(all others)"]
    joining = np.eye(len(names), dtype=int)[kept.get_indexer(counts.index)]  # -1 is the last
    short = pd.DataFrame(joining.T @ counts.to_numpy() @ joining, names, names)
    # Their confusions with each other would pass for right answers.
    n_right = int(np.diag(counts)[~counts.index.isin(kept)].sum())
    short["(another of those)"] = [0] * len(kept) + [short.iloc[-1, -1] - n_right]
    short.iloc[-1, -2] = n_right
    return short


def _curve(outcome: Outcome) -> str:
    if outcome.validation is None or len(curve := outcome.validation.curve()) < 2:
        return ""
    return _parts([advice(curve, str(curve.name))]) + charts.learning_curve(curve)


def _shares(outcome: Outcome) -> str:
    parts, by = _parts([*outcome.notes["shares"]]), outcome.shares_by
    if len(outcome.shares):
        parts += (
            _parts([outcome.shares.set_index("label")])
            if outcome.is_numeric
            else printed.shares(outcome.shares)
        )
    if len(by):
        table = by[:_MOST_SHARES] if outcome.is_numeric else printed.in_percent(by[:_MOST_SHARES])
        parts += markup.folded(f"By {by.columns[0]}; shares_by.csv has all rows", printed.table(table))
    return parts


def _topics(topics: pd.DataFrame) -> str:
    if len(topics):
        is_early = pd.factorize(topics.index)[0] < _MOST_LABELS
        first, others = topics[is_early], topics[~is_early]
        return _parts([_TOPICS, first]) + markup.folded("The other labels", _parts([others])) * bool(
            len(others)
        )
    return _parts(
        ["The labels show no clear link to the topics. Trust the words below more than the topics."]
    )


def _next_steps(outcome: Outcome) -> str:
    steps = [*outcome.on_labels(), *outcome.notes["thresholds"]]
    if len(outcome.to_label):
        earlier = "--add labels.csv " * bool(len(outcome.labels))
        steps.append(
            "For another round, fill in the label column of to_label.csv, which has "
            f"{counted(len(outcome.to_label), 'text')}, "
            f"and fit the same table again with {earlier}--add to_label.csv."
        )
    if len(outcome.predictions):
        steps.append(
            "predictions.csv has the model's answer for the "
            f"{counted(len(outcome.predictions), 'row')} without a label."
        )
    steps.append("For new texts, run: ldareg predict MODEL TABLE")
    suspects = outcome.mislabels[:_N_ROWS].filter(["row", "text", "label", "suggested", "surprise"])
    suspects = suspects.assign(text=suspects["text"].map(lambda text: markup.excerpt(text, 140)))
    return printed.bullets(steps) + ("<h3>Labels to check first</h3>" + printed.table(suspects)) * bool(
        len(suspects)
    )


def _examples(outcome: Outcome) -> list[str]:
    """Texts of ordinary length: the surest for each of the first few labels, or the highest and lowest."""
    texts = outcome.predictions["text"] if len(outcome.predictions) >= 10 else outcome.table["text"]
    texts = texts[:_N_TEXTS][lambda first: first.str.len() <= max(first.str.len().median(), 600)].tolist()
    if outcome.is_numeric:
        values = predict_table(outcome.classifier, texts)["label"]
        return list(
            dict.fromkeys(texts[row] for row in [*values.nlargest(1).index, *values.nsmallest(1).index])
        )
    surest = outcome.classifier.predict_proba(texts).argmax(axis=0)
    return [texts[row] for row in dict.fromkeys(surest[:_N_EXAMPLES])]
