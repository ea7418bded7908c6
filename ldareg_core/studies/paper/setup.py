"""The settings of one experiment, and the labelled data, corpus and topics that follow from them."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ldareg_core.checks import check_choice
from ldareg_core.io.datasets import load_dataset
from ldareg_core.running.cache import cached, dataset_hash
from ldareg_core.studies.clinical_tasks import clinical_literature, clinical_records
from ldareg_core.studies.tasks import TASKS, Task, datasets_of, load_task
from ldareg_core.text.documents import read_documents
from ldareg_core.text.tokenizer import Tokenizer
from ldareg_core.topics.fit import choose_words, fit_topics
from ldareg_core.topics.model import Topics

# Each corpus's data set and parts. None holds a task's labelled texts.
CORPORA = {
    "imdb": ("imdb", ("train", "test")),
    "wikipedia": ("wikipedia", ("unlabelled",)),
    "20news": ("20news", ("train",)),
    "ohsumed": ("ohsumed", ("test",)),
    "demo": ("movie-reviews", ("imdb",)),
}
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
    network: str = "mlp"
    layers: int = 1
    hidden_size: int = 128
    batch_size: int = 128
    max_epochs: int = 600
    patience: int = 5
    em_interval: int = 50
    warmup_epochs: int = 1
    update: str = "sparse"
    deferred: bool = True
    device: str = "auto"

    def __post_init__(self) -> None:
        check_choice("stop_words", self.stop_words, ("kept", "removed"))
        check_choice("network", self.network, ("mlp", "lstm"))
        check_choice("layers", str(self.layers), ("1", "2"))
        if self.dataset in TASKS:
            check_choice("corpus", self.corpus or "imdb", CORPORA)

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
        if self.dataset not in TASKS:
            return [*datasets_of(self.dataset), *filter(None, [self._literature])]
        return [datasets_of(self.dataset)[0], *([CORPORA[self.corpus][0]] if self.corpus else [])]

    @property
    def _literature(self) -> str:
        """For patient records: a named data set or a path, or nothing for the records' own literature."""
        return "" if self.corpus == "literature" else CORPORA.get(self.corpus, [self.corpus])[0]

    @property
    def cache_key(self) -> Any:
        return asdict(self), [dataset_hash(name) for name in self.datasets]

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
        return Setup(**{name: getattr(self, name) for name in (*_TASK_FIELDS, *names)})


@cached
def _vocabulary(setup: Setup) -> tuple[str, ...]:
    if setup.dataset not in TASKS:
        return tuple(clinical_records(setup.dataset).features["name"])
    task, tokenizer = (
        setup.task(),
        Tokenizer(stop_words=ENGLISH_STOP_WORDS if setup.stop_words == "removed" else ()),
    )
    documents = read_documents(task.texts[task.pool], tokenizer)
    return choose_words(documents, setup.min_df, len(documents.words))


@cached
def _documents(setup: Setup) -> list[list[str]]:
    if setup.dataset not in TASKS:
        return clinical_literature(setup.dataset, setup._literature).corpus()
    name, parts = CORPORA[setup.corpus]
    table, task = load_dataset(name), setup.task()
    held_out = {text.strip() for text in task.texts[task.test]}
    texts = table["text"][table["part"].isin(parts) & ~table["text"].str.strip().isin(held_out)]
    chosen: list[list[str]] = []
    shared: dict[str, str] = {}  # one string per word keeps the lists small
    tokenizer, total = Tokenizer(), 0
    for text in np.random.default_rng(0).permutation(texts.to_numpy(dtype=object)):
        tokens = tokenizer(text)[: _OPENING if setup.corpus_tokens else None]
        chosen.append([shared.setdefault(token, token) for token in tokens])
        if 0 < setup.corpus_tokens <= (total := total + len(tokens)):
            break
    return chosen


@cached
def _paper_topics(setup: Setup) -> Topics:
    if setup.dataset not in TASKS:
        clinical_literature(setup.dataset, setup._literature).corpus(setup.n_topics)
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
