"""LDA-Reg Workbench. Each name loads on first use, so importing the package is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ldareg_core.classifier import LDARegClassifier
    from ldareg_core.distill.estimator import DistilledLDA
    from ldareg_core.io.clinical.literature import match_literature
    from ldareg_core.io.clinical.records import load_records
    from ldareg_core.io.codebooks import read_codebook
    from ldareg_core.io.corpora import read_corpus
    from ldareg_core.io.datasets import load_dataset
    from ldareg_core.io.labelled import read_labelled
    from ldareg_core.layers import TopicEmbedding, TopicLinear
    from ldareg_core.loading import load
    from ldareg_core.priors import PaperPrior, Prior
    from ldareg_core.priors.regularizer import LDARegularizer
    from ldareg_core.regressor import LDARegRegressor
    from ldareg_core.text.documents import EventSequence
    from ldareg_core.text.tokenizer import Tokenizer
    from ldareg_core.topics.fit import fit_topics
    from ldareg_core.topics.model import Topics

__version__ = "0.1.0"
__all__ = [
    "DistilledLDA",
    "EventSequence",
    "LDARegClassifier",
    "LDARegRegressor",
    "LDARegularizer",
    "PaperPrior",
    "Prior",
    "Tokenizer",
    "TopicEmbedding",
    "TopicLinear",
    "Topics",
    "fit_topics",
    "load",
    "load_dataset",
    "load_records",
    "match_literature",
    "read_codebook",
    "read_corpus",
    "read_labelled",
]
_MODULES = {
    "DistilledLDA": "distill.estimator",
    "EventSequence": "text.documents",
    "LDARegClassifier": "classifier",
    "LDARegRegressor": "regressor",
    "LDARegularizer": "priors.regularizer",
    "PaperPrior": "priors",
    "Prior": "priors",
    "Tokenizer": "text.tokenizer",
    "TopicEmbedding": "layers",
    "TopicLinear": "layers",
    "Topics": "topics.model",
    "fit_topics": "topics.fit",
    "load": "loading",
    "load_dataset": "io.datasets",
    "load_records": "io.clinical.records",
    "match_literature": "io.clinical.literature",
    "read_codebook": "io.codebooks",
    "read_corpus": "io.corpora",
    "read_labelled": "io.labelled",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
