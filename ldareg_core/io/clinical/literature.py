"""`match_literature`: articles → bags of the features that their sentences mention (§7.2, §7.3.1)."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.checks import check_choice, check_integer
from ldareg_core.compiling import compiled
from ldareg_core.io.clinical.phrases import Phrase, literal_phrases, loose_phrases, stem
from ldareg_core.io.corpora import read_corpus
from ldareg_core.text.tokenizer import Tokenizer

_SENTENCE_END = re.compile(r"[.!?]\s+(?=[A-Z0-9(])|\n\s*\n")
_CHUNK = 500  # articles
_ENOUGH = 300  # articles, for a wording to be preferred to a more general one
_SLACK = 2  # other words that may stand among a phrase's own
_N_EXAMPLES = 3
_WANTED_ARTICLES = 2000
_ARTICLES_PER_TOPIC = 10


@dataclass(frozen=True, repr=False)
class Literature:
    documents: list[list[str]]  # each kept article's features, once for each sentence that mentions them
    matches: pd.DataFrame  # per feature: its kind, the wording used, and the kept articles that have it
    examples: pd.DataFrame  # the first sentences that matched each feature
    n_read: int
    n_linking: int  # kept articles with two or more features: only they say what belongs together
    min_features: int

    @property
    def coverage(self) -> pd.DataFrame:
        """By kind of feature."""
        is_matched = self.matches["articles"] > 0
        table = is_matched.groupby(self.matches["kind"]).agg(features="size", matched="sum")
        table["by a broader wording"] = (
            (is_matched & self.matches["is_broader"]).groupby(self.matches["kind"]).sum()
        )
        return table.assign(share=table["matched"] / table["features"])

    def corpus(self, n_topics: int = 2) -> list[list[str]]:
        """The documents, if they are enough for that many topics."""
        n_matched = int((self.matches["articles"] > 0).sum())
        if self.n_linking < _ARTICLES_PER_TOPIC * n_topics or n_matched < n_topics:
            raise ValueError(
                f"The corpus is too small for {n_topics} topics. Each needs a feature, and "
                f"{_ARTICLES_PER_TOPIC} articles with two or more; "
                f"there are {n_matched} and {self.n_linking:,}. "
                "Add literature, or lower min_features or n_topics."
            )
        return self.documents

    def __repr__(self) -> str:
        matched = f"{(self.matches['articles'] > 0).sum():,} of {len(self.matches):,} features"
        return f"Literature({len(self.documents):,} of {self.n_read:,} articles, with {matched})"


def match_literature(
    articles: Any,
    features: pd.DataFrame,
    *,
    rule: str = "loose",
    min_features: int | None = None,
    max_articles: int = 500_000,
) -> Literature:
    """Turn articles into documents over a task's features.

    Args:
        articles: texts, read once; or a path for `read_corpus`. Repeated articles count once.
        features: `records.features`, or any table with `name`, `kind` and `description`.
        rule: "paper" wants every word of a description in one sentence. "loose" wants the stems near each
            other, and falls back on a more general wording where the literature lacks the exact one.
        min_features: distinct wordings that an article needs to be kept. The paper's is 10, for full
            texts. By default 2, or 1 where that would leave under 2,000 articles.
        max_articles: reading stops once this many might be kept.
    """
    check_choice("rule", rule, ("loose", "paper"))
    check_integer("min_features", least := 1 if min_features is None else min_features)
    check_integer("max_articles", max_articles)
    is_loose = rule == "loose"
    wordings = [
        loose_phrases(text, kind) if is_loose else literal_phrases(text)
        for text, kind in zip(features["description"], features["kind"], strict=True)
    ]
    index = _Index([phrase for each in wordings for phrase in each], stem if is_loose else str, is_loose)
    examples: dict[int, list[tuple[int, str]]] = defaultdict(list)
    blocks, n_read, n_held = [index.count([])[0]], 0, 0
    texts = _distinct(read_corpus(articles) if isinstance(articles, str | PathLike) else articles)
    while n_held < max_articles and (chunk := list(islice(texts, _CHUNK))):
        counts, mentions = index.count(chunk)
        for phrase, article, sentence in mentions:
            if len(examples[phrase]) < _N_EXAMPLES:
                examples[phrase].append((n_read + article, sentence))
        blocks.append(counts[np.diff(counts.indptr) >= least])
        n_read, n_held = n_read + len(chunk), n_held + blocks[-1].shape[0]
    counts = sparse.vstack(blocks, format="csr")[:max_articles]

    spread = np.bincount(counts.indices, minlength=counts.shape[1]).clip(max=_ENOUGH)
    best = [max(each, key=lambda phrase: spread[index.ids[phrase]], default=()) for each in wordings]
    chosen = np.array([index.ids.get(phrase, -1) for phrase in best], int)
    n_distinct = (counts[:, np.unique(chosen[chosen >= 0])] > 0).sum(axis=1)
    n_linking = int((n_distinct >= max(least, 2)).sum())
    least = 2 if min_features is None and n_linking >= _WANTED_ARTICLES else least
    counts = counts[n_distinct >= least]
    counts = (
        counts[:, chosen.clip(min=0)].multiply(chosen >= 0).tocsr()
        if counts.shape[1]
        else sparse.csr_array((0, len(chosen)), dtype=int)
    )
    counts.eliminate_zeros()

    names = features["name"].to_numpy(dtype=object)
    tokens, ends = np.repeat(names[counts.indices], counts.data), np.cumsum(counts.sum(axis=1))
    matches = features[["name", "kind"]].assign(
        wording=[" ".join(phrase) for phrase in best],
        is_broader=[bool(each) and phrase != each[0] for phrase, each in zip(best, wordings, strict=True)],
        articles=np.bincount(counts.indices, minlength=len(names)),
    )
    shown = [
        (name, *example) for name, phrase in zip(names, chosen, strict=True) for example in examples[phrase]
    ]
    documents = [part.tolist() for part in np.split(tokens, ends)[:-1]]
    return Literature(
        documents,
        matches,
        pd.DataFrame(shown, columns=["name", "article", "sentence"]),
        n_read,
        n_linking,
        least,
    )


class _Index:
    """Each phrase is filed under its longest word, and looked for only where that word stands."""

    def __init__(self, phrases: Iterable[Phrase], normalize: Callable[[str], str], is_near: bool) -> None:
        self._normalize, self._slack = normalize, _SLACK if is_near else -1
        keys = {phrase: tuple(sorted(set(map(normalize, phrase)))) for phrase in phrases}
        distinct = {key: n for n, key in enumerate(dict.fromkeys(keys.values()))}
        self.ids = {phrase: distinct[key] for phrase, key in keys.items()}
        self._stems: dict[str, int] = {}
        members = [[self._stems.setdefault(word, len(self._stems)) for word in key] for key in distinct]
        self._members = np.array([word for each in members for word in each], np.int32)
        self._member_bounds = np.cumsum([0, *map(len, members)])
        anchors = np.array([self._stems[max(key, key=len)] for key in distinct], np.int32)
        self._filed = np.argsort(anchors, kind="stable")
        self._filed_bounds = np.searchsorted(anchors[self._filed], np.arange(len(self._stems) + 1))

    def count(self, articles: Sequence[str]) -> tuple[sparse.csr_array, Iterator[tuple[int, int, str]]]:
        """Articles × phrases, in sentences; and for each phrase found, its first article and sentence."""
        split = [_SENTENCE_END.split(article) for article in articles]
        sentences = [sentence for each in split for sentence in each]
        owners = np.repeat(np.arange(len(split)), np.array([len(each) for each in split], int))
        words, ids, bounds = Tokenizer().encode(sentences)
        stems = np.array([self._stems.get(self._normalize(word), -1) for word in words], np.int32)[ids]
        filing = self._filed, self._filed_bounds, self._members, self._member_bounds
        places, phrases = _find(stems, bounds, *filing, self._slack)
        counts = sparse.csr_array(
            (np.ones(len(places), np.int32), (owners[places], phrases)), (len(split), len(self._filed))
        )
        found, firsts = np.unique(phrases, return_index=True)
        return counts, (
            (p, owners[n], " ".join(sentences[n].split())) for p, n in zip(found, places[firsts], strict=True)
        )


@compiled()
def _find(
    stems: NDArray,
    bounds: NDArray,
    filed: NDArray,
    filed_bounds: NDArray,
    members: NDArray,
    member_bounds: NDArray,
    slack: int,
) -> tuple[NDArray, NDArray]:
    """Each pair of a sentence and a phrase in it, once. With a negative `slack`, distance does not count."""
    places, phrases, last_found = [], [], np.full(len(filed), -1)
    for sentence in range(len(bounds) - 1):
        for at in range(bounds[sentence], bounds[sentence + 1]):
            if stems[at] < 0:
                continue
            for phrase in filed[filed_bounds[stems[at]] : filed_bounds[stems[at] + 1]]:
                words = members[member_bounds[phrase] : member_bounds[phrase + 1]]
                reach = len(stems) if slack < 0 else len(words) - 1 + slack
                near = stems[max(bounds[sentence], at - reach) : min(bounds[sentence + 1], at + reach + 1)]
                if last_found[phrase] != sentence and _holds_all(near, words):
                    last_found[phrase] = sentence
                    places.append(sentence)
                    phrases.append(phrase)
    return np.array(places), np.array(phrases)


@compiled()
def _holds_all(near: NDArray, words: NDArray) -> bool:
    for word in words:  # noqa: SIM110 (Numba has no generator expressions)
        if word not in near:
            return False
    return True


def _distinct(texts: Iterable[str]) -> Iterator[str]:
    """Ohsumed files an abstract under each of its categories, and PubMed's updates repeat articles."""
    seen = set()
    for text in texts:
        if (digest := hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()) not in seen:
            seen.add(digest)
            yield text
