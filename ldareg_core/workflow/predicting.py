"""Predictions as tables, a batch of rows at a time."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ldareg_core.io import plain
from ldareg_core.io.files import open_files
from ldareg_core.io.tables import Column, Layout, Reading, read_table
from ldareg_core.predictor import Predictor
from ldareg_core.storage import StrPath
from ldareg_core.text.labels import Labels
from ldareg_core.text.measurements import Measurements

if TYPE_CHECKING:
    from ldareg_core.nn.inputs import Samples
    from ldareg_core.supervised import LDARegEstimator
    from ldareg_core.trained import Trained

NO_TEXT, NO_KNOWN_WORD = "no text", "no known word"
_FAINT = 0.05  # of a text's first topic
_ROWS_AT_A_TIME, _CHARACTERS_AT_A_TIME = 5000, 20_000_000


def predict_table(
    model: "LDARegEstimator | Predictor", texts: Sequence[str], n_topics: int = 0
) -> pd.DataFrame:
    """`label`, a `p_` column per class, and a `note`.

    With `n_topics`, also a sentence with the `reason` for each label, and the topics that most support it.

    A number has `low` and `high`, the ends of its 90% interval, in place of the probabilities. A text in
    which the model knows no word gets no label, and a note that says so.
    """
    if isinstance(model, Predictor):
        predictor, outputs = model, model.outputs(matrix := model.read(texts))
    else:
        predictor, matrix = model.trained_, (samples := model.encode(texts)).matrix
        outputs = model.trained_.logits(samples)
    coding, is_known = predictor.labels, predictor.features.knows(matrix)
    if isinstance(coding, Measurements):
        numbers = coding.with_bounds(outputs)
        is_given = is_known[:, None] & np.isfinite(numbers)
        table = pd.DataFrame(np.where(is_given, numbers, np.nan), columns=["label", "low", "high"])
    else:
        probabilities = coding.probabilities(outputs)
        labels = np.array(spelled(coding, coding.choose(probabilities, predictor.thresholds)), dtype=object)
        table = pd.DataFrame(probabilities, columns=[f"p_{label}" for label in coding.classes])
        table.insert(0, "label", np.where(is_known, labels, ""))
    if n_topics:
        if isinstance(model, Predictor) or model.trained_.topics is None:
            raise ValueError("This model has no topics. Leave out --top-topics.")
        table = table.join(_explained(model.trained_, samples, n_topics).where(pd.Series(is_known), axis=0))
    table["note"] = [
        "" if known else NO_KNOWN_WORD if text.strip() else NO_TEXT
        for known, text in zip(is_known.tolist(), texts, strict=True)
    ]
    return table


def _explained(trained: "Trained", samples: "Samples", n_topics: int) -> pd.DataFrame:
    from ldareg_core.explain.contributions import aim_at, topic_support  # these need torch
    from ldareg_core.explain.reasons import reasons

    assert trained.topics is not None
    aim = aim_at(trained, samples)
    table = pd.DataFrame(
        {"reason": [each.spelled() for each in reasons(trained, samples, aim)]}, dtype=object
    )
    support = topic_support(trained, samples, aim.directions)
    top = np.argsort(-support.to_numpy(), axis=1, kind="stable")[:, :n_topics]
    values = np.take_along_axis(support.to_numpy(), top, axis=1)
    names = pd.DataFrame(np.array(trained.topics.titles, object)[support.columns][top], dtype=object)
    names = names.where(values > _FAINT * values[:, :1].clip(min=0)).reindex(columns=range(n_topics))
    return names.rename(columns=lambda rank: f"topic_{rank + 1}").join(table)


def stream_predictions(
    model: "LDARegEstimator | Predictor",
    source: StrPath,
    text: Column,
    id: Column,
    reading: Reading,
    n_topics: int = 0,
) -> Iterator[pd.DataFrame]:
    """At least one table, even for a file with no rows."""
    prior = getattr(model, "prior_fit_", None)
    if n_topics and prior is not None and not prior.trusts_corpus:
        warnings.warn("The labels showed no clear link to the topics, so these say little.", stacklevel=2)
    notes = Counter[str]()
    for batch in _batches(_rows(source, text, id, reading)):
        texts = [row[0] for row in batch]
        table = predict_table(model, texts, n_topics)
        if id is not None or (batch and len(batch[0]) > 1):
            table.insert(0, "id", [row[1] for row in batch])
        notes.update(filter(None, table["note"]))
        yield table
    for note, n_rows in notes.items():
        warnings.warn(f"{n_rows:,} rows have {note}, so they get no label.", stacklevel=2)


def spelled(coding: Labels, chosen: NDArray[np.bool_]) -> list[str]:
    names = np.array([str(label) for label in coding.classes], dtype=object)
    return (
        ["; ".join(names[row]) for row in chosen]
        if coding.is_multilabel
        else names[chosen.argmax(axis=1)].tolist()
    )


def _rows(source: StrPath, text: Column, id: Column, reading: Reading) -> Iterator[Sequence[str]]:
    """A row's text, then its id if it has one. Unless told otherwise, plain text is not read as a table."""
    with open_files(source) as files:
        is_plain = text is None and id is None and reading == Reading(reading.encoding)
        is_text = files and all(plain.TEXT.fullmatch(file.suffix) for file in files)
        if is_plain and is_text and not plain.is_table(files[0], reading.encoding, len(files) == 1):
            for file in files:
                with file.text(reading.encoding) as stream:
                    if file.name == str(source):
                        yield from ([line] for line in stream)
                    else:
                        yield stream.read(), file.name.removeprefix(f"{source}/")
            return
    layouts: list[Layout] = []
    yield from read_table(
        source, ["text" if text is None else text, *[id] * (id is not None)], reading, layouts=layouts
    )
    if id is None and (n_blank := sum(layout.n_blank for layout in layouts)):
        warnings.warn(
            f"{n_blank:,} blank rows got no row in the output. To match rows up, pass --id.", stacklevel=2
        )


def _batches(rows: Iterable[Sequence[str]]) -> Iterator[list[Any]]:
    rows, is_first = iter(rows), True
    while True:
        batch, size = [], 0
        for row in islice(rows, _ROWS_AT_A_TIME):
            batch.append(row)
            if (size := size + len(row[0])) > _CHARACTERS_AT_A_TIME:
                break
        if not (batch or is_first):
            return
        yield batch
        is_first = False
