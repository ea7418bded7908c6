"""A fit's report as one page, for a colleague who was not there."""

import numpy as np
import pandas as pd

from ldareg_core import __version__
from ldareg_core.explain.contributions import aim_at
from ldareg_core.explain.reasons import Reasons, reasons
from ldareg_core.labelling.curves import advice
from ldareg_core.labelling.sheets import spell
from ldareg_core.views import printed
from ldareg_core.views.explorers import charts, markup
from ldareg_core.views.explorers.explanation import explanation
from ldareg_core.views.page import whole_page
from ldareg_core.workflow.glossary import glossary
from ldareg_core.workflow.holding_out import OURS
from ldareg_core.workflow.outcome import Outcome, Section, counted
from ldareg_core.workflow.predicting import predict_table, spelled

_N_TEXTS, _N_EXAMPLES, _N_ERRORS, _N_ROWS = 1000, 2, 5, 5
_MOST_LABELS, _MOST_SHARES = 12, 200  # in a matrix; and rows of the shares by a column
_TOPICS = (
    "A topic is a group of words that occur together. If one is a shortcut, such as a signature, "
    "fit again with --without-topic and its number."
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
        f"<p>{markup.escape(part)}</p>" if isinstance(part, str) else printed.table(part.reset_index())
        for part in parts
        if len(part)
    )


def _errors(outcome: Outcome) -> str:
    if (validation := outcome.validation) is None:
        return ""
    said = f"Each of {len(validation.rows):,} texts was predicted by a model that had not seen its label. "
    if outcome.is_numeric:
        return _parts([said + "These are its largest errors."]) + _typical_errors(outcome)
    counts = validation.confusion()
    if validation.coding.is_multilabel:
        matrix = _parts([said + "The table counts texts.", counts])
    else:
        if len(counts) > _MOST_LABELS:
            commonest = counts.sum(axis=1).nlargest(_MOST_LABELS - 1).index
            names = np.where(counts.index.isin(commonest), counts.index.astype(str), "(all others)")
            counts = (
                counts.groupby(names)
                .sum()
                .T.groupby(names)
                .sum()
                .T.iloc[::-1, ::-1]
                .sort_index(key=lambda i: i == "(all others)", kind="stable")
            )
            counts = counts[counts.index]
        matrix = _parts(
            [
                said
                + (
                    "A row counts the texts that have a label, by the label that the model gave them. "
                    "The blue ones are right."
                )
            ]
        )
        matrix += printed.matrix(counts)
    errors = _typical_errors(outcome)
    return matrix + "<h3>Typical errors</h3>" * bool(errors) + errors


def _typical_errors(outcome: Outcome) -> str:
    """One of each of the commonest confusions; for numbers, the largest. The final model, which has seen the
    labels, says which words point to the wrong answer."""
    validation, model = outcome.validation, outcome.classifier
    rows, predicted = (
        outcome.table.dropna(subset="label").iloc[validation.rows],
        validation.predicted[OURS].values,
    )
    coding = validation.coding
    if outcome.is_numeric:
        rows = rows.assign(
            label=rows["label"].map(coding.rounded),
            given=list(map(coding.rounded, predicted[:, 0])),
            wrong=None,
            like=1,
        )
        rows = rows.iloc[np.argsort(-np.abs(validation.truth - predicted[:, 0]))]
    else:
        chosen = validation.chosen[OURS]
        is_wrong = chosen & ~validation.truth
        wrong = coding.classes[(predicted * is_wrong).argmax(axis=1)]
        rows = rows.assign(
            label=rows["label"].map(spell),
            given=spelled(coding, chosen),
            wrong=wrong,
            sure=(predicted * is_wrong).max(axis=1),
        )
        rows = rows[is_wrong.any(axis=1)]
        rows = rows.assign(like=rows.groupby(["label", "given"])["text"].transform("size"))
        rows = rows.sort_values(["like", "sure"], ascending=False).drop_duplicates(["label", "given"])
    parts = []
    for row in rows[:_N_ERRORS].itertuples():
        samples = model.encode([row.text])
        [reason] = reasons(model.trained_, samples, aim_at(model.trained_, samples, row.wrong))
        sides = ["Raised by", "Lowered by"] if outcome.is_numeric else [f"For “{row.wrong}”:", "Against it:"]
        clauses = tuple(
            (f". {side} ", words) for side, (_, words) in zip(sides, reason.clauses, strict=False)
        )
        said = f"Row {row.row} is labelled “{row.label}”, and the model gave “{row.given}”"
        said += f", as it did for {counted(row.like - 1, 'other')}." * (row.like > 1)
        parts.append(f"<p>{markup.escape(Reasons(said, clauses).spelled())}</p>{markup.quotes([row.text])}")
    return "".join(parts)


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
        return _parts([_TOPICS, topics])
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
