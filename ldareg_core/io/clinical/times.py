"""The times of a long table, in whatever spelling it has."""

import pandas as pd

_ZONE = r"(?<=\d)\s*(Z|(UTC|GMT)([-+][\d:]+)?|(?<=:\d\d)\s*[-+]\d\d(:?\d\d)?|(?<=\d{3})[-+]\d\d:\d\d)$"
_NUMERIC = r"^(\d\d?)[./ -](\d\d?)[./ -](\d{2,4})"
_WHOLE_DATE = r"\d{8}|\d{4}\D+\d|\d\D+\d{4}|^\d\d?[ -][A-Za-z]+[ -]\d\d"


def parse_times(spellings: pd.Series, day_first: bool | None) -> pd.DataFrame:
    """As the clock on the wall showed them: converting zones would move events to other days."""
    plain = spellings.astype(object).str.replace(_ZONE, "", regex=True)
    numbers = plain.str.extract(_NUMERIC).dropna().astype(int)
    if day_first is None and (numbers[2] < 100).any():
        raise ValueError("The years have two digits. If they come last, pass day_first=True or False.")
    if day_first is None and (numbers[0] != numbers[1]).any():
        day_first = bool((numbers[0] > 12).any())
        if day_first == (numbers[1] > 12).any():
            raise ValueError("The dates could be day/month or month/day. Pass day_first=True or False.")
    if (numbers[int(bool(day_first))] > 12).any():
        raise ValueError(f"With day_first={day_first}, some dates have a month above 12.")
    is_numeric = plain.index.isin(numbers.index)
    usable = plain.where(is_numeric | plain.str.contains(_WHOLE_DATE))
    parsed = _parse(usable.mask(is_numeric), format="ISO8601")
    parsed = parsed.fillna(_parse(usable[is_numeric], format="mixed", dayfirst=bool(day_first)))
    parsed = parsed.fillna(_parse(usable[parsed.isna()], format="mixed"))
    if parsed.isna().any():
        shape = spellings[parsed.isna()][:1].replace({r"\d": "9", r"[^\W\d]": "x"}, regex=True).iloc[0]
        raise ValueError(f"A time of the form {shape!r} is not a date. Write it as 2024-01-31 14:05.")
    # Exports write a bare date as midnight.
    return pd.DataFrame({"spelling": spellings, "parsed": parsed, "is_date": parsed == parsed.dt.normalize()})


def _parse(texts: pd.Series, **options: object) -> pd.Series:
    return pd.to_datetime(texts, errors="coerce", utc=True, **options).dt.tz_localize(None).dt.as_unit("us")
