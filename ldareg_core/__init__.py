"""LDA-Reg Workbench. Each name loads on first use, so importing the package is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ldareg_core.classifier import LDARegClassifier
    from ldareg_core.data.clinical.literature import match_literature
    from ldareg_core.data.clinical.records import load_records
    from ldareg_core.data.corpora import read_corpus
    from ldareg_core.data.datasets import load_dataset
    from ldareg_core.data.documents import EventSequence
    from ldareg_core.data.labelled import read_labelled
    from ldareg_core.data.tokenizer import Tokenizer
    from ldareg_core.layers import TopicLinear
    from ldareg_core.loading import load
    from ldareg_core.nn.priors import LDARegularizer
    from ldareg_core.topics.distilled import DistilledLDA
    from ldareg_core.topics.fit import fit_topics
    from ldareg_core.topics.model import Topics

__version__ = "0.1.0"
__all__ = [
    "DistilledLDA",
    "EventSequence",
    "LDARegClassifier",
    "LDARegularizer",
    "Tokenizer",
    "TopicLinear",
    "Topics",
    "fit_topics",
    "load",
    "load_dataset",
    "load_records",
    "match_literature",
    "read_corpus",
    "read_labelled",
]
_MODULES = {
    "DistilledLDA": "topics.distilled",
    "EventSequence": "data.documents",
    "LDARegClassifier": "classifier",
    "LDARegularizer": "nn.priors",
    "Tokenizer": "data.tokenizer",
    "TopicLinear": "layers",
    "Topics": "topics.model",
    "fit_topics": "topics.fit",
    "load": "loading",
    "load_dataset": "data.datasets",
    "load_records": "data.clinical.records",
    "match_literature": "data.clinical.literature",
    "read_corpus": "data.corpora",
    "read_labelled": "data.labelled",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
