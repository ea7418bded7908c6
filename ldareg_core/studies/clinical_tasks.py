"""Patient records and their literature, named by one string so that a notebook can take them."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from ldareg_core.io.clinical.literature import match_literature
from ldareg_core.io.clinical.records import Records, load_records, records_path
from ldareg_core.io.datasets import DATASETS, load_dataset
from ldareg_core.studies.sources import CORPORA, source_options

if TYPE_CHECKING:
    from ldareg_core.io.clinical.literature import Literature


@dataclass(frozen=True)
class Clinical:
    """From a demo's name, the path of the records, or a YAML file of `source`, `literature` and options."""

    source: str
    literature: str
    options: dict[str, Any]  # of `load_records`
    matching: dict[str, Any]  # of `match_literature`

    @classmethod
    def named(cls, name: str) -> "Clinical":
        values = source_options(name)
        matching: dict[str, Any] = {
            key: values.pop(key) for key in ("rule", "min_features", "max_articles") if key in values
        }
        return cls(values.pop("source"), values.pop("literature", "ohsumed"), values, matching)


@cache  # in memory only: the disk cache never holds a record
def clinical_records(name: str) -> Records:
    settings = Clinical.named(name)
    return load_records(records_path(settings.source), **settings.options)


@cache
def clinical_literature(name: str, literature: str = "") -> "Literature":
    """The records' own literature, or another named data set or path."""
    settings = Clinical.named(name)
    literature = CORPORA.get(literature, [literature])[0]
    return match_named(literature or settings.literature, clinical_records(name), **settings.matching)


def match_named(literature: str, records: Records, **options: Any) -> "Literature":

    articles = load_dataset(literature)["text"] if literature in DATASETS else literature
    return match_literature(articles, records.features, **options)
