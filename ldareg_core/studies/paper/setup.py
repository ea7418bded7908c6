"""The settings of one experiment, and the labelled data, corpus and topics that follow from them."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ldareg_core.checks import check_choice
from ldareg_core.evaluation.draws import Task
from ldareg_core.nn.devices import resolve_device
from ldareg_core.running.cache import cached, dataset_hash
from ldareg_core.studies.clinical_tasks import clinical_literature, clinical_records
from ldareg_core.studies.sources import CORPORA, corpus_texts, files_of, is_path
from ldareg_core.studies.tasks import TASKS, datasets_of, is_clinical, load_task
from ldareg_core.text.documents import read_documents
from ldareg_core.text.tokenizer import Tokenizer
from ldareg_core.topics.fit import choose_words, fit_topics
from ldareg_core.topics.model import Topics

_OPENING = 300  # tokens: under a budget, many openings teach more topics than a few long documents
_TASK_FIELDS = ("dataset", "max_samples", "min_df", "stop_words")
_CORPUS_FIELDS = ("corpus", "corpus_tokens")
_TOPIC_FIELDS = ("backend", "n_topics", "thin", "topic_seed")


@dataclass(frozen=True)
class Setup:
    dataset: str = "polarity"
    max_samples: int = 0  # of the rows outside the test set; 0 for all
    min_df: int = 3
    stop_words: str = "kept"  # or "removed"
    corpus: str = ""
    corpus_tokens: int = 0  # 0 for the whole corpus
    backend: str = "tomotopy"
    n_topics: int = 200
    thin: bool = True
    topic_seed: int = 0
    embedding_size: int = 100
    window: int = 10
    embedding_epochs: int = 10  # of gensim's four models
    network: str = "mlp"
    layers: int = 1
    hidden_size: int = 128
    batch_size: int = 128
    max_epochs: int = 600
    patience: int | None = None  # this and the next two are the classifier's own defaults
    em_interval: int = 1
    warmup_epochs: int = 0
    update: str = "sparse"
    deferred: bool = True  # False keeps the paper's prior to torch's own Adam, as the dense update has to
    device: str = "auto"

    def __post_init__(self) -> None:
        check_choice("stop_words", self.stop_words, ("kept", "removed"))
        check_choice("network", self.network, ("mlp", "lstm"))
        check_choice("layers", str(self.layers), ("1", "2"))
        if self.corpus and not (is_path(self.corpus) or is_clinical(self.dataset)):
            check_choice("corpus", self.corpus, [*CORPORA, "or the path of your own"])

    @classmethod
    def of(cls, parameters: Any) -> Self:
        """From a notebook's parameters. Lists are the notebook's to loop over, and are left out."""
        names = {field.name for field in fields(cls)}
        return cls(**{k: v for k, v in dict(parameters).items() if k in names and not isinstance(v, list)})

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    @property
    def model(self) -> str:
        return f"{self.network.upper()}, {self.layers} layer{'s' * (self.layers > 1)}"

    @property
    def datasets(self) -> list[str]:
        own = datasets_of(self.dataset)
        return [*(own[:1] if self.dataset in TASKS else own), *files_of(self._corpus)]

    @property
    def _corpus(self) -> str:
        """Nothing stands for the data set's own: the literature of patient records, or a table's texts."""
        return "" if self.corpus == "literature" else self.corpus

    @property
    def cache_key(self) -> Any:
        return asdict(self.but(device=str(resolve_device(self.device)))), [
            dataset_hash(name) for name in self.datasets
        ]

    # Each step sees only the settings that it depends on, so that its cached result serves every other.
    def task(self) -> Task:
        task, limit = load_task(self.dataset, corpus_size=0), self.max_samples
        return replace(task, pool=task.pool[:limit], test=task.test[: limit // 4]) if limit else task

    def vocabulary(self) -> tuple[str, ...]:
        """The features: words of at least `min_df` texts outside the test set."""
        return _vocabulary(self.only())

    def documents(self) -> list[list[str]]:
        return _documents(self.only(*_CORPUS_FIELDS))

    def topics(self) -> Topics:
        """§7.3.1: one chain, on the corpus with every word deleted that is not a feature."""
        return _paper_topics(self.only(*_CORPUS_FIELDS, *_TOPIC_FIELDS))

    def default_topics(self) -> Topics:
        """What `fit_topics` makes of the same corpus when left to itself."""
        return _default_topics(self.only(*_CORPUS_FIELDS).but(stop_words="kept"))

    def only(self, *names: str) -> "Setup":
        return Setup(device="cpu", **{name: getattr(self, name) for name in (*_TASK_FIELDS, *names)})


@cached
def _vocabulary(setup: Setup) -> tuple[str, ...]:
    if is_clinical(setup.dataset):
        return tuple(clinical_records(setup.dataset).features["name"])
    task, tokenizer = (
        setup.task(),
        Tokenizer(stop_words=ENGLISH_STOP_WORDS if setup.stop_words == "removed" else ()),
    )
    documents = read_documents(task.texts[task.pool], tokenizer)
    return choose_words(documents, setup.min_df, len(documents.words))


@cached
def _documents(setup: Setup) -> list[list[str]]:
    if is_clinical(setup.dataset):
        return clinical_literature(setup.dataset, setup._corpus).corpus()
    texts = setup.task().without_test_texts(corpus_texts(setup.corpus, setup.dataset))
    chosen: list[list[str]] = []
    shared: dict[str, str] = {}  # one string per word keeps the lists small
    tokenizer, total = Tokenizer(), 0
    for text in np.random.default_rng(0).permutation(np.array(texts, dtype=object)):
        tokens = tokenizer(text)[: _OPENING if setup.corpus_tokens else None]
        chosen.append([shared.setdefault(token, token) for token in tokens])
        if 0 < setup.corpus_tokens <= (total := total + len(tokens)):
            break
    return chosen


@cached
def _paper_topics(setup: Setup) -> Topics:
    if is_clinical(setup.dataset):
        clinical_literature(setup.dataset, setup._corpus).corpus(setup.n_topics)
    return fit_topics(
        setup.documents(),
        setup.n_topics,
        backend=setup.backend,
        vocabulary=setup.vocabulary(),
        thin=setup.thin,
        vectors=False,
        progress=False,
        random_state=setup.topic_seed,
    )


@cached
def _default_topics(setup: Setup) -> Topics:
    return fit_topics(setup.documents(), n_jobs=1, progress=False, random_state=0)
