"""Puts the sheets' labels into a copy of the table, and works out which labels are a random sample of it."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from ldareg_core.io.formats import normalize, tidy
from ldareg_core.labelling.sheets import (
    CHOSEN,
    OWN,
    RANDOM,
    as_cell,
    as_sheet,
    keys_of,
    read_answers,
    read_numbers,
    read_sheet,
    spell,
)
from ldareg_core.storage import StrPath

type Sheet = StrPath | pd.DataFrame
_BY_CHANCE = 1e-3
_TABLE = "the table"


@dataclass
class Rounds:
    """A table, with the labels of the sheets that have been added.

    Attributes:
        table: with each row's `key`, and for a labelled one its `pick`, its place in the `order` of reading,
            and the `source` of its label. Texts that only a sheet has follow the others, with no `row`.
        conflicts: rows that were given different labels. The later one is used.
        notes: sentences on what was added.
    """

    table: pd.DataFrame
    is_numeric: bool
    known: Sequence[Any] = ()  # a codebook's labels
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._options, table = self.table.attrs.get("cells", {}), self.table.reset_index(drop=True)
        labels = [tuple(each) if isinstance(each, list | set) else each for each in table["label"]]
        table["label"] = pd.Series(labels, dtype=float if self.is_numeric else object)
        table.insert(0, "row", pd.array(table.pop("row") if "row" in table else table.index + 1, "Int64"))
        table["text"] = table["text"].astype(object).fillna("")
        is_labelled = table["label"].notna()
        for name, own in {"pick": OWN, "order": 0, "source": _TABLE}.items():
            if name not in self.table or "key" not in self.table:  # or else it is an earlier outcome's
                table[name] = pd.Series(own, table.index, object).where(is_labelled, None)
        self.table, self._conflicts = table.assign(key=keys_of(table["text"])), list[dict[str, Any]]()

    @property
    def conflicts(self) -> pd.DataFrame:
        return pd.DataFrame(
            self._conflicts, columns=["row", "text", "label", "source", "other label", "other source"]
        )

    @property
    def answers(self) -> pd.DataFrame:
        """One sheet with the labels of all that have been added."""
        rows = self.table[self.table["source"].notna() & (self.table["source"] != _TABLE)]
        return as_sheet(
            rows.assign(label=rows["label"] if self.is_numeric else rows["label"].map(as_cell)).sort_values(
                "order", kind="stable"
            )
        )

    def add_all(self, sources: Sheet | Sequence[Sheet]) -> None:
        for source in [sources] if isinstance(sources, str | PathLike | pd.DataFrame) else sources:
            self.add(source)

    def add(self, source: Sheet, **options: Any) -> None:
        """`options` replace those with which the table's label cells were read."""
        sheet, name = read_sheet(source), "the sheet" if isinstance(source, pd.DataFrame) else str(source)
        cells, before = sheet["label"].tolist(), [*self.table["label"].dropna(), *self.known]
        answers = (
            read_numbers(cells, self._options, name)
            if self.is_numeric
            else read_answers(cells, before, self._options | options, name)
        )
        sheet = sheet.assign(label=pd.Series(answers, dtype=object)).dropna(subset="label")
        sheet = sheet[(sheet["text"] + sheet["key"]).str.strip() != ""]
        rows = self.locate(sheet)
        n_strangers, is_random = int((rows < 0).sum()), (sheet["pick"] == RANDOM).to_numpy()
        if is_random.any() and (rows[is_random] < 0).all():
            raise ValueError(
                f"{name} was drawn from another table. To add its texts all the same, delete its pick column."
            )
        self._take(sheet, self._with_strangers(sheet, rows, name), name)
        self.notes.append(
            f"Added {len(sheet):,} of the {len(cells):,} rows of {name}; the others have no label."
            if len(sheet) < len(cells)
            else f"Added the {len(sheet):,} labels of {name}."
        )
        if n_strangers:
            self.notes[-1] += f" Texts that the table lacks: {n_strangers:,}."
        if before and not self.is_numeric and (new := _flat(answers) - _flat(before)):
            self.notes[-1] += f" New labels: {', '.join(sorted(map(repr, new))[:10])}."

    def recall(self, path: Path) -> None:
        """An earlier sheet that is not added. Its labels may have been typed into the table itself."""
        with suppress(ValueError, OSError):  # it is no sheet of ours
            sheet = read_sheet(path)
            sheet = sheet.assign(at=self.locate(sheet)).query("at >= 0")
            picks = self.table["pick"].to_numpy()[sheet["at"]]
            if n_lost := int((pd.isna(picks) & (sheet["label"].str.strip() != "")).sum()):
                warnings.warn(
                    f"{path} has {n_lost:,} labels that are not used. To use them, pass it to --add.",
                    stacklevel=2,
                )
            typed, rate = sheet[picks == OWN], (self.table["pick"] == OWN).mean()
            if special.bdtrc(len(typed) - 1, len(sheet), rate) < _BY_CHANCE:
                self.table.loc[typed["at"], ["pick", "order"]] = _picks(typed).to_numpy()
                self.notes.append(
                    f"{len(typed):,} of the table's labels answer {path}, and count as if it were added."
                )

    def random_sample(self, seed: int) -> NDArray[np.bool_]:
        """The sheets' random rows, and those chosen ones that the random draw would have reached anyway.

        Without the latter, the sample would lack the hard texts, since they are chosen first.
        """
        table = self.table
        is_ours, places = (table["row"].notna() & has_text(table)).to_numpy(), lots(table["key"], seed)
        is_drawn, is_chosen = (is_ours & (table["pick"] == pick).to_numpy() for pick in (RANDOM, CHOSEN))
        # By their number, and not by the last one's place, in case some rows were left blank.
        unchosen = np.sort(places[is_ours & ~table["pick"].isin([OWN, CHOSEN]).to_numpy()])
        reach = np.r_[0, unchosen[:-1], 1][is_drawn.sum()] if len(unchosen) else 1
        return is_drawn | (is_chosen & (places < reach))

    def locate(self, sheet: pd.DataFrame) -> NDArray[np.int64]:
        """By the text that was read; by the key where a program has changed it, or where texts repeat."""
        by_key = dict(zip(self.table["key"], self.table.index, strict=True))
        texts, by_text = self.table["text"].map(_plain).tolist(), dict[str, int]()
        for row in np.argsort(self.table["label"].notna().to_numpy(), kind="stable").tolist():
            by_text.setdefault(texts[row], row)
        by_text.pop("", None)
        found = []
        for text, key in zip(sheet["text"].map(_plain), sheet["key"], strict=True):
            keyed = by_key.get(normalize(key), -1)
            found.append(keyed if keyed >= 0 and texts[keyed] == text else by_text.get(text, keyed))
        return np.array(found, dtype=np.int64)

    def _with_strangers(self, sheet: pd.DataFrame, rows: NDArray, name: str) -> NDArray:
        """Texts that the table lacks, such as those of a corpus, become new rows."""
        if (is_new := rows < 0).any():
            texts = sheet["text"][is_new]
            if (texts.str.strip() == "").any() or texts.str.contains("\ufffd").any():
                raise ValueError(
                    f"{name} has texts that are damaged, and not in the table. Save it as CSV UTF-8."
                )
            codes, distinct = pd.factorize(texts.to_numpy())
            rows[is_new] = len(self.table) + codes
            self.table = self.table.reindex(range(len(self.table) + len(distinct)))
            self.table.loc[len(self.table) - len(distinct) :, ["text", "key"]] = np.c_[
                distinct, keys_of(distinct)
            ]
        return rows

    def _take(self, sheet: pd.DataFrame, rows: NDArray, name: str) -> None:
        table, picks = self.table, _picks(sheet).to_numpy().tolist()
        labels = table["label"].astype(object).where(table["label"].notna(), None).tolist()
        facts = table[["pick", "order", "source"]].to_numpy(dtype=object, copy=True)
        for row, label, (pick, order) in zip(rows.tolist(), sheet["label"], picks, strict=True):
            earlier = labels[row]
            if earlier is not None and _flat([earlier]) != _flat([label]):
                where = {"row": table["row"][row], "text": table["text"][row], "source": name}
                self._conflicts.append(
                    where
                    | {"label": spell(label), "other label": spell(earlier), "other source": facts[row, 2]}
                )
            # A correction leaves a row in the sample. One that a sheet asked for was not the user's choice.
            if earlier is None or (facts[row, 0] == OWN and order):
                facts[row, :2] = pick, order
            labels[row], facts[row, 2] = label, name
        if any(isinstance(label, tuple) for label in labels):
            labels = [each if each is None or isinstance(each, tuple) else (each,) for each in labels]
        table["label"] = pd.Series(labels, dtype=table["label"].dtype)
        table[["pick", "order", "source"]] = facts


def lots(keys: pd.Series, seed: int) -> NDArray[np.float64]:
    """Each row's place in the random draw, from 0 to 1. It is the same in every round."""
    return pd.util.hash_array(keys.to_numpy(dtype=object), hash_key=f"{seed:016}"[-16:]) / 2.0**64


def has_text(table: pd.DataFrame) -> pd.Series:
    return table["text"].str.strip() != ""


def _picks(sheet: pd.DataFrame) -> pd.DataFrame:
    """A row of unknown origin counts as chosen, so that it cannot bias a score."""
    picks = np.where(sheet["pick"].map(normalize) == RANDOM, RANDOM, CHOSEN)
    return pd.DataFrame(
        {"pick": picks, "order": pd.to_numeric(sheet["order"], errors="coerce").fillna(0).to_numpy()},
        dtype=object,
    )


def _plain(text: str) -> str:
    return tidy(text).lstrip("' ")


def _flat(labels: Sequence[Any]) -> set[Any]:
    return set(pd.Series(labels, dtype=object).explode().dropna())
