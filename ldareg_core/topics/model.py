"""`Topics`: what was learned from a corpus, as an immutable value."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.checks import check_integer, check_number, check_phi, make_rng
from ldareg_core.storage import Arrays, StrPath, nest, write_model
from ldareg_core.text.counting import WordCounter, can_count
from ldareg_core.text.documents import Documents, checked_counts, column_names, is_matrix, read_documents
from ldareg_core.text.features import Features
from ldareg_core.text.filler import find_filler, is_poor_name
from ldareg_core.text.sample import Sample
from ldareg_core.text.tokenizer import Tokenizer, TokenizerLike, describe_tokenizer, restore_tokenizer
from ldareg_core.text.word_order import WordOrder
from ldareg_core.topics import importing, quality
from ldareg_core.topics.inference import in_lanes, infer, over_documents, word_factors
from ldareg_core.topics.knowledge import ENCODER, describe_words, standardize_rows
from ldareg_core.topics.lexicons import MAX_NEW_WORDS, as_block, by_word
from ldareg_core.topics.tree import Tree

_RELEVANCE = 0.6
_PER_TOPIC = ("alpha", "topic_totals")
_PER_WORD = ("word_counts", "document_counts", "word_weights", "vectors")


@dataclass(frozen=True, eq=False, repr=False)
class Topics:
    """K topics over J words. Only `phi` and `vocabulary` are needed; the rest is held where it is known."""

    phi: NDArray[np.float64]  # Φ, K×J; rows are scaled to sum to 1
    vocabulary: Sequence[str]
    _: KW_ONLY
    tokenizer: TokenizerLike = Tokenizer()  # noqa: RUF009 (immutable)
    alpha: NDArray | None = None  # the Dirichlet prior of a document's topics
    topic_totals: NDArray | None = None  # each topic's pseudo-counts, summed
    word_counts: NDArray | None = None  # in the corpus
    document_counts: NDArray | None = None  # of the corpus's documents that hold each word
    n_documents: int | None = None
    word_weights: NDArray | None = None  # the share of each word's tokens that the topic model saw
    vectors: NDArray | None = None  # J×D word vectors from the same corpus
    knowledge: Mapping[str, NDArray] = field(default_factory=dict)  # see `with_knowledge`
    chain_sizes: Sequence[int] = ()  # the topics of each chain, where `phi` stacks several
    names: Sequence[str] = ()
    encoder: str | None = None  # see `with_encoder`
    sample: Sequence[str] | None = None  # of the corpus's texts, for the encoder. It is never saved.

    def __post_init__(self) -> None:
        assign = partial(object.__setattr__, self)
        phi = check_phi(self.phi)
        n_topics, n_words = phi.shape
        assign("phi", _read_only(phi))
        assign("vocabulary", check_vocabulary(self.vocabulary))
        if len(self.vocabulary) != n_words:
            raise ValueError(f"phi has {n_words} columns for {len(self.vocabulary)} words.")
        if not callable(self.tokenizer):
            raise TypeError("tokenizer must be a function from a text to its tokens.")
        if self.alpha is not None and np.ndim(self.alpha) == 0:
            assign("alpha", np.full(n_topics, self.alpha))
        for name in _PER_TOPIC + _PER_WORD:
            if (values := getattr(self, name)) is not None:
                assign(name, _checked_array(name, values, n_topics if name in _PER_TOPIC else n_words))
        blocks = {name: _checked_array("vectors", block, n_words) for name, block in self.knowledge.items()}
        assign("knowledge", MappingProxyType(blocks))
        if self.document_counts is not None and (self.n_documents or 0) < self.document_counts.max():
            raise ValueError("document_counts needs n_documents, the size of the corpus.")
        assign("chain_sizes", tuple(map(int, self.chain_sizes)) or (n_topics,))
        assign("names", tuple(map(str, self.names)) or ("",) * n_topics)
        if not sum(self.chain_sizes) == len(self.names) == n_topics or min(self.chain_sizes) < 1:
            raise ValueError(f"chain_sizes and names must each account for the {n_topics} topics.")

    @classmethod
    def from_gensim(cls, model: Any, **options: Any) -> "Topics":
        """From a fitted `LdaModel` or `LdaMulticore`. Pass `tokenizer=` if it split words another way."""
        return cls._imported(importing.from_gensim(model), options)

    @classmethod
    def from_sklearn(cls, model: Any, vocabulary: Any, **options: Any) -> "Topics":
        """From a fitted `LatentDirichletAllocation`, with its vectorizer or its words."""
        return cls._imported(importing.from_sklearn(model, vocabulary), options)

    @classmethod
    def from_tomotopy(cls, model: Any, **options: Any) -> "Topics":
        """From a trained `tomotopy.LDAModel`, or the live topics of an `HDPModel`."""
        return cls._imported(importing.from_tomotopy(model), options)

    @classmethod
    def _imported(cls, arguments: dict[str, Any], options: dict[str, Any]) -> "Topics":
        topics = cls(**arguments | options)
        if "tokenizer" not in arguments | options:
            importing.warn_of_unreadable_words(topics.vocabulary)
        return topics

    @property
    def n_topics(self) -> int:
        return len(self.phi)

    @cached_property
    def word_index(self) -> Mapping[str, int]:
        return MappingProxyType({word: column for column, word in enumerate(self.vocabulary)})

    @cached_property
    def in_corpus(self) -> NDArray[np.bool_]:
        """Which words the corpus had. A vocabulary given by the user may hold others."""
        return _read_only((self.phi.sum(axis=0) if self.word_counts is None else self.word_counts) > 0)

    @property
    def document_rates(self) -> NDArray | None:
        """The smoothed share of the corpus's documents that hold each word; 0 where the corpus lacks it."""
        if self.document_counts is None or self.n_documents is None:
            return None
        return (self.document_counts + 1) / (self.n_documents + 1) * (self.document_counts > 0)

    @property
    def pseudo_counts(self) -> NDArray | None:
        return None if self.topic_totals is None else self.phi * self.topic_totals[:, None]

    @cached_property
    def chains(self) -> tuple["Topics", ...]:
        """Each chain as its own `Topics`."""
        if len(self.chain_sizes) == 1:
            return (self,)
        ends = np.cumsum(self.chain_sizes)
        return tuple(
            replace(
                self, chain_sizes=(), **self._select(("phi", "names", *_PER_TOPIC), slice(end - size, end))
            )
            for size, end in zip(self.chain_sizes, ends, strict=True)
        )

    @property
    def largest_chain(self) -> "Topics":
        return max(self.chains, key=lambda chain: chain.n_topics)

    @cached_property
    def basis(self) -> Mapping[str, NDArray[np.float32]]:
        """Ψ: all that is known about each word, in named blocks."""
        return MappingProxyType({name: _read_only(block) for name, block in describe_words(self).items()})

    @cached_property
    def tree(self) -> Tree:
        """How the topics hang together, from broad themes to fine topics."""
        return Tree(self)

    @property
    def themes(self) -> NDArray[np.int64]:
        """For each topic, the broad theme at the top of its branch."""
        return np.array([self.tree.path(topic)[0] for topic in range(self.n_topics)])

    @cached_property
    def is_filler(self) -> NDArray[np.bool_]:
        """Which words, like "of" and "with", say nothing of a text's subject."""
        return _read_only(find_filler(self.vocabulary, self.word_counts))

    def relevance(self, topic: int, weight: float = _RELEVANCE) -> NDArray[np.float64]:
        """Of each word (Sievert and Shirley 2014): its probability at 1, its lift over the corpus at 0."""
        return self.phi[topic] / self.tree.word_rates ** (1 - weight) * self.in_corpus

    @cached_property
    def keywords(self) -> tuple[str, ...]:
        """Each topic's four most telling words."""
        titles = []
        for topic in range(self.n_topics):
            [top] = _top_columns(self.relevance(topic)[None], 20)
            top = sorted(top, key=lambda j: bool(self.is_filler[j]) or is_poor_name(self.vocabulary[j]))
            titles.append(", ".join(self.vocabulary[column] for column in top[:4]))
        return tuple(titles)

    @property
    def titles(self) -> tuple[str, ...]:
        """Each topic's name, or else its keywords after the names of the topics above it."""
        if not any(self.names):
            return self.keywords
        return tuple(
            name or " › ".join([*filter(None, (self.names[k] for k in self.tree.path(topic))), words])
            for topic, (name, words) in enumerate(zip(self.names, self.keywords, strict=True))
        )

    def outline(self) -> pd.DataFrame:
        """The tree as a table. `size` is a topic's share of the corpus's words."""
        tree = self.tree
        parents = pd.Series(tree.parents, dtype="Int64").where(tree.parents >= 0)
        columns = {"level": tree.depths + 1, "parent": parents, "name": self.titles, "size": tree.sizes}
        return pd.DataFrame(columns).loc[tree.order].rename_axis("topic")

    def ids(self, topics: Any) -> list[int]:
        """Of one or more topics, each given by its id or by the name that you gave it."""
        found = []
        for topic in [topics] if np.isscalar(topics) else topics:
            if isinstance(topic, str) and topic and topic in self.names:
                found += [n for n, name in enumerate(self.names) if name == topic]
            elif str(topic).isdecimal() and int(str(topic)) < self.n_topics:
                found.append(int(str(topic)))
            else:
                raise ValueError(
                    f"There is no topic {topic!r}. Give its name, or its id from 0 to {self.n_topics - 1}."
                )
        return sorted(set(found))

    def look_up(self, text: str) -> tuple[list[str], list[str]]:
        """The words of a search that the corpus has, and those that it lacks."""
        text = text.strip()
        words = [text] if text in self.word_index else list(dict.fromkeys(self.tokenizer(text)))
        known = [word for word in words if word in self.word_index and self.in_corpus[self.word_index[word]]]
        return known, [word for word in words if word not in known] if known else [text] * bool(text)

    def words_of(self, topics: Any) -> list[str]:
        """The words of these topics and of those below them, which a model without the topics ignores."""
        return [
            self.vocabulary[column]
            for column in np.flatnonzero(self.tree.words_of(self.ids(topics))).tolist()
        ]

    def count_matrix(self, texts: Any) -> sparse.csr_array:
        """Documents × vocabulary counts, with the texts read as the corpus was."""
        if sparse.issparse(texts):
            self.word_order.check(counts := checked_counts(texts, len(self.vocabulary)))
            return counts
        if can_count(texts, self.tokenizer):
            return self._counter(texts)
        return self.read(texts).matrix(self.word_index)

    @cached_property
    def _counter(self) -> WordCounter:
        assert isinstance(self.tokenizer, Tokenizer)
        return WordCounter(self.vocabulary, self.tokenizer)

    def read(self, texts: Any, features: Features | None = None) -> Documents:
        """Any form of input, read as the corpus was. `features` are those of a classifier on these topics."""
        if is_matrix(texts) and not column_names(texts):
            texts = checked_counts(texts, len(self.vocabulary))
            (self if features is None else features).word_order.check(texts)
        known = self.word_index if features is None else features.index
        return read_documents(texts, self.tokenizer, self.vocabulary, known)

    @cached_property
    def word_order(self) -> WordOrder:
        counts = self.document_counts if self.word_counts is None else self.word_counts
        return WordOrder(
            self.vocabulary, self.in_corpus * 1.0 if counts is None else counts, is_same_kind=False
        )

    def transform(self, texts: Any, *, max_iter: int = 100, tol: float = 1e-3) -> NDArray[np.float64]:
        """θ(d) by variational inference from a fixed start. A text with no known word gets the prior."""
        check_integer("max_iter", max_iter)
        check_number("tol", tol)
        return self.infer(self.count_matrix(texts), max_iter, tol)

    def infer(self, counts: sparse.csr_array, max_iter: int = 100, tol: float = 1e-3) -> NDArray[np.float64]:
        """`transform` without its checks, for what `count_matrix` gave."""
        mixtures = [
            over_documents(
                infer, counts, c.n_topics, 30, self.token_weights, c.factors, c.prior, max_iter, tol
            )
            for c in self.chains
        ]
        return np.hstack(mixtures) / len(mixtures)

    @cached_property
    def prior(self) -> NDArray[np.float64]:
        """α, or 1/K where it is not known."""
        return _read_only(np.full(self.n_topics, 1 / self.n_topics)) if self.alpha is None else self.alpha

    @cached_property
    def token_weights(self) -> NDArray[np.float32]:
        """What one occurrence of each word counts for in inference."""
        return _read_only(
            (self.in_corpus if self.word_weights is None else self.word_weights).astype(np.float32)
        )

    @cached_property
    def factors(self) -> NDArray[np.float32]:
        """Each word's affinity to each topic, padded for the kernels."""
        return _read_only(in_lanes(word_factors(self.phi, self.pseudo_counts)))

    def top_words(self, n_words: int = 10) -> pd.DataFrame:
        """A row per topic: its name, if any has one, and its words by rank."""
        top = _top_columns(self.phi, n_words)
        table = pd.DataFrame(np.array(self.vocabulary, dtype=object)[top], columns=range(1, top.shape[1] + 1))
        if any(self.names):
            table.insert(0, "name", list(self.names))
        return table.rename_axis(index="topic")

    def coherence(self, texts: Any, n_words: int = 10) -> pd.Series:
        """Each topic's mean NPMI over pairs of its top words, by their co-occurrence in `texts`."""
        npmi = quality.npmi(_top_columns(self.phi, n_words), self.count_matrix(texts))
        return pd.Series(npmi, name="npmi").rename_axis(index="topic")

    def diversity(self, n_words: int = 25) -> float:
        """The share of distinct words among a chain's top words, averaged over chains."""
        tops = [_top_columns(chain.phi, n_words) for chain in self.chains]
        return float(np.mean([len(np.unique(top)) / top.size for top in tops]))

    def coverage(self, texts: Any) -> quality.Coverage:
        """How much of the vocabulary of `texts` the corpus covers, and which words it lacks."""
        documents = self.read(texts)
        columns = [self.word_index.get(word, -1) for word in documents.words]
        return quality.coverage(documents, np.append(self.in_corpus, False)[columns])

    def rename(self, names: Mapping[int, str]) -> "Topics":
        if unknown := [topic for topic in names if topic not in range(self.n_topics)]:
            raise ValueError(f"There is no topic {unknown[0]!r}: they run from 0 to {self.n_topics - 1}.")
        renamed = object.__new__(Topics)  # shares the arrays, and what has been derived from them
        vars(renamed).update(
            vars(self), names=tuple(str(names.get(n, old)) for n, old in enumerate(self.names))
        )
        vars(renamed).pop("chains", None)
        return renamed

    def with_knowledge(self, *, max_new_words: int = MAX_NEW_WORDS, **sources: Any) -> "Topics":
        """These topics, with your own knowledge about words beside them, such as `glove=vectors`.

        A source maps each word to a vector, a number, a group's name, or a list of groups. It is a dict, a
        pandas Series or DataFrame indexed by word, or gensim's `KeyedVectors`. A set of words is one group,
        and an array has a row for each word of the vocabulary. The classifier learns how far to trust each
        source.

        Words that the corpus lacks join the vocabulary, up to the first `max_new_words`.
        """
        check_integer("max_new_words", max_new_words, minimum=0)
        if taken := sorted(set(sources) & {"topics", "topic", "vectors", "words", "phrases", "names"}):
            raise ValueError(f"The name {taken[0]!r} is taken. Choose another, such as 'glove'.")
        entries = {
            name: by_word(name, each, self.vocabulary, self.tokenizer) for name, each in sources.items()
        }
        by_size = sorted(entries.values(), key=len)  # so that vectors do not crowd out a lexicon
        shortest_first = itertools.chain.from_iterable(by_size)
        new = list(dict.fromkeys(word for word in shortest_first if word not in self.word_index))[
            :max_new_words
        ]
        topics = self.align([*self.vocabulary, *new]) if new else self
        blocks = {name: as_block(name, each, topics.vocabulary) for name, each in entries.items()}
        return replace(topics, knowledge={**topics.knowledge, **blocks})

    def with_encoder(self, texts: Iterable[str], encoder: str = "auto", device: str = "auto") -> "Topics":
        """These topics, with a pretrained sentence encoder beside them, and a sample of the corpus's `texts`.

        A default model on them learns from the encoder, and needs none to predict.

        Args:
            encoder: a sentence-transformers model's name or folder. "auto" takes a small English one, or a
                multilingual one if the texts need it; if that cannot be fetched, it warns and adds none.
        """
        from ldareg_core.encoders.choice import choose_encoder  # it needs torch

        sample = Sample.of(texts)
        if (
            found := choose_encoder(encoder, sample.texts or [" ".join(self.vocabulary[:200])], device)
        ) is None:
            return self.without_encoder()
        block = standardize_rows(found.word_vectors(self.vocabulary))
        return replace(
            self, knowledge={**self.knowledge, ENCODER: block}, encoder=found.name, sample=sample.texts
        )

    def without_encoder(self) -> "Topics":
        if self.encoder is None:
            return self
        knowledge = {name: block for name, block in self.knowledge.items() if name != ENCODER}
        return replace(self, knowledge=knowledge, encoder=None, sample=None)

    def align(self, vocabulary: Iterable[str] | Mapping[str, int]) -> "Topics":
        """These topics over another vocabulary, word by word. New words get zeros."""
        words = check_vocabulary(vocabulary)
        columns = np.array([self.word_index.get(word, -1) for word in words], dtype=int)
        is_known = columns >= 0
        if not is_known.any():
            raise ValueError("The vocabulary shares no word with these topics.")
        changes, knowledge = self._select(_PER_WORD, columns), self._knowledge_of(columns)
        for array in [*changes.values(), *knowledge.values()]:
            array[~is_known] = 0
        phi = self.phi[:, columns] * is_known
        if self.topic_totals is not None:
            changes["topic_totals"] = self.topic_totals * phi.sum(axis=1)
        return replace(self, phi=phi, vocabulary=words, knowledge=knowledge, **changes)

    def shuffled(self, random_state: int | None = None) -> "Topics":
        """The control: each word gets another word's topics and knowledge, and keeps its own frequencies."""
        order = np.arange(len(self.vocabulary))
        order[self.in_corpus] = make_rng(random_state).permutation(order[self.in_corpus])
        knowledge = self._knowledge_of(make_rng(random_state).permutation(len(order)))
        return replace(self, phi=self.phi[:, order], knowledge=knowledge, **self._select(["vectors"], order))

    def save(self, path: StrPath) -> None:
        write_model(path, "topics", *self.to_state())

    def to_state(self) -> tuple[dict[str, Any], Arrays]:
        state = self._arguments() | {
            "tokenizer": describe_tokenizer(self.tokenizer),
            "knowledge": [*self.knowledge],
        }
        del state["sample"]
        arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
        description = {name: value for name, value in state.items() if name not in arrays}
        return description, arrays | nest("knowledge", dict(self.knowledge))

    @classmethod
    def from_state(
        cls, description: dict[str, Any], arrays: Arrays, tokenizer: TokenizerLike | None
    ) -> "Topics":
        arguments: dict[str, Any] = description | {name: a for name, a in arrays.items() if "/" not in name}
        arguments["knowledge"] = {name: arrays[f"knowledge/{name}"] for name in description["knowledge"]}
        arguments["tokenizer"] = restore_tokenizer(description["tokenizer"], tokenizer)
        return cls(**arguments)

    def _select(self, names: Iterable[str], rows: Any) -> dict[str, Any]:
        return {name: getattr(self, name)[rows] for name in names if getattr(self, name) is not None}

    def _knowledge_of(self, columns: NDArray) -> dict[str, NDArray]:
        return {name: block[columns] for name, block in self.knowledge.items()}

    def _arguments(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)} | {
            "knowledge": dict(self.knowledge)
        }

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Topics):
            return NotImplemented
        (described, arrays), (other_described, other_arrays) = self.to_state(), other.to_state()
        is_alike = described == other_described and self.tokenizer == other.tokenizer
        return self is other or (
            is_alike and all(np.array_equal(a, other_arrays[n]) for n, a in arrays.items())
        )

    def __hash__(self) -> int:
        return hash((self.vocabulary, self.chain_sizes))

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self._arguments(),)

    def __sklearn_clone__(self) -> "Topics":
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "Topics":
        return self

    def __repr__(self) -> str:
        known = "".join(f", {name}" for name in self.knowledge)
        levels = " › ".join(map(str, sorted(self.chain_sizes)))
        return f"Topics({levels} topics, {len(self.vocabulary):,} words{known})"


def check_vocabulary(vocabulary: Iterable[str] | Mapping[str, int]) -> tuple[str, ...]:
    """Words in column order, from a sequence or a mapping of word to column."""
    if isinstance(vocabulary, Mapping) and set(vocabulary.values()) != set(range(len(vocabulary))):
        raise ValueError(
            "A vocabulary's ids must run from 0, with no gap. Give each id a word, such as '<pad>'."
        )
    if isinstance(vocabulary, Mapping | set | frozenset):
        vocabulary = sorted(vocabulary, key=getattr(vocabulary, "get", None))
    words = tuple(vocabulary)
    if isinstance(vocabulary, str) or not all(isinstance(word, str) for word in words):
        raise TypeError("The vocabulary must be a collection of strings.")
    if len(set(words)) < len(words):
        raise ValueError(f"The vocabulary repeats {Counter(words).most_common(1)[0][0]!r}.")
    return tuple(map(str, words))


def _top_columns(scores: NDArray, n_words: int) -> NDArray[np.int64]:
    check_integer("n_words", n_words)
    n_words = min(n_words, scores.shape[1])
    floors = np.partition(scores, -n_words, axis=1)[:, -n_words]
    tops = (np.flatnonzero(row >= floor) for row, floor in zip(scores, floors, strict=True))
    return np.array(
        [top[np.argsort(-row[top], kind="stable")[:n_words]] for row, top in zip(scores, tops, strict=True)]
    )


def _checked_array(name: str, values: Any, length: int) -> NDArray:
    is_vectors = name == "vectors"
    array: NDArray = np.array(values, dtype=np.float32 if is_vectors else np.float64)
    if array.ndim != 1 + is_vectors or len(array) != length or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite and of length {length}, got shape {array.shape}.")
    if not is_vectors and (array <= 0 if name in _PER_TOPIC else array < 0).any():
        raise ValueError(f"{name} must be positive.")
    return _read_only(array)


def _read_only(array: NDArray) -> NDArray:
    array.flags.writeable = False
    return array


def _rebuild(arguments: dict[str, Any]) -> Topics:
    return Topics(**arguments)
