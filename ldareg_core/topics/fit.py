"""`fit_topics`: from an unlabelled corpus to `Topics`."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ldareg_core.checks import check_choice, check_integer, make_rng
from ldareg_core.memory import check_memory
from ldareg_core.text.documents import Documents, read_documents
from ldareg_core.text.features import round_randomly
from ldareg_core.text.sample import Sample
from ldareg_core.text.tokenizer import Tokenizer, TokenizerLike
from ldareg_core.topics.backends import BACKENDS
from ldareg_core.topics.lexicons import MAX_NEW_WORDS, by_word
from ldareg_core.topics.model import Topics, check_vocabulary
from ldareg_core.topics.parallel import Job, run_jobs
from ldareg_core.topics.vectors import fit_vectors, sample_for_windows

DEFAULT_CHAINS = (25, 50, 200)
MAX_TOPICS = 5000
_DOCUMENTS_PER_TOPIC = 10  # on the finest level; with fewer, a topic is a few texts learned by heart
_MIN_TOKENS_FOR_PROCESSES = 50_000  # below this, starting them takes longer than the fit


def fit_topics(
    texts: Any,
    n_topics: int | Sequence[int] | None = None,
    *,
    backend: str = "gibbs",
    vocabulary: Iterable[str] | None = None,
    tokenizer: TokenizerLike | None = None,
    min_df: int | None = None,
    max_words: int = 30_000,
    n_iter: int | None = None,
    thin: bool = True,
    vectors: Any = True,
    encoder: str | None = None,
    n_jobs: int = -1,
    progress: bool = True,
    random_state: int | None = None,
) -> Topics:
    """Learn LDA topics, and word vectors to go with them, from unlabelled documents.

    Args:
        texts: texts, token lists or `EventSequence`s, read once; or a count matrix over `vocabulary`.
        n_topics: how many topics, or how many on each level of the tree. By default 25, 50 and 200; with
            under 2,000 documents, the finest level has a topic for every ten.
        backend: LDA by "gibbs" (our sampler), "tomotopy" (theirs) or "gensim" (variational Bayes, as in
            the paper); "gaussian" for Gaussian LDA; "etm" for the embedded topic model.
        vocabulary: the words to model, in order; all others are deleted (§7.3.1). By default the
            `max_words` most widespread of those in at least `min_df` documents (1 to 3, by corpus size).
        tokenizer: a `Tokenizer`, or any function from a text to its tokens.
        n_iter: sweeps or passes over the corpus: 200, 200, 5, 20 or 40 for those back ends.
        thin: sample down the commonest words, so that no stop list is needed in any language.
        vectors: whether to learn word vectors too, which the default prior uses beside the topics. Pass your
            own to have those as well, under the name "pretrained": see `Topics.with_knowledge`.
        encoder: "auto", or a sentence encoder's name or folder, to learn from that too.
            See `Topics.with_encoder`.
        n_jobs: cores to use, -1 for all. It never changes the result.
    """
    check_choice("backend", backend, BACKENDS)
    fit_chain, default_iterations = BACKENDS[backend]
    n_iter = default_iterations if n_iter is None else n_iter
    for name, value in {
        "n_iter": n_iter,
        "max_words": max_words,
        "min_df": 1 if min_df is None else min_df,
    }.items():
        check_integer(name, value)
    tokenizer = Tokenizer() if tokenizer is None else tokenizer
    words = None if vocabulary is None else check_vocabulary(vocabulary)
    if encoder not in (None, "auto"):
        from ldareg_core.encoders.encoder import open_encoder  # it needs torch

        open_encoder(str(encoder))  # so that a wrong name shows before the work is done
    sample = Sample()
    documents = read_documents(texts if encoder is None else sample.watching(texts), tokenizer, words)
    if not len(documents.ids):
        raise ValueError("The corpus is empty: no document holds a word.")
    words = choose_words(documents, min_df, max_words) if words is None else words
    index = {word: column for column, word in enumerate(words)}
    own_vectors = {} if isinstance(vectors, bool | np.bool_ | None) else {"pretrained": vectors}
    if own_vectors:
        by_word("vectors", vectors, words, tokenizer)  # so that a mistake shows before the work is done
        vectors = True
    counts = documents.matrix(index)
    if not counts.nnz:
        raise ValueError("The corpus shares no word with the vocabulary.")
    counts = counts[np.diff(counts.indptr) > 0]
    sizes = _chain_sizes(n_topics, counts.shape[0])
    check_memory(
        32 * len(words) * (sum(sizes) + 256 * bool(vectors)) + 10 * len(sizes) * counts.data.sum(dtype=float),
        f"Fitting {sum(sizes)} topics over {len(words):,} words",
        "Lower n_topics or max_words (--n-topics, --max-words), or use less text.",
    )

    rng = make_rng(random_state)
    word_counts = counts.sum(axis=0, dtype=np.float64)
    word_weights = _thinning(word_counts) if thin else (word_counts > 0).astype(float)
    sampled = _sample_tokens(counts, word_weights, rng)
    vector_seed, *seeds = rng.integers(2**31, size=1 + len(sizes)).tolist()
    jobs: list[Job] = [
        partial(fit_chain, sampled, k, n_iter, seed) for k, seed in zip(sizes, seeds, strict=True)
    ]
    costs = [100.0 + size for size in sizes]
    if vectors:
        tokens = sample_for_windows(documents, index, word_counts, vector_seed) if documents.is_text else None
        jobs.append(partial(fit_vectors, counts, tokens, vector_seed))
        costs.append(250.0)
    del documents
    in_threads = backend == "gibbs"  # the other back ends hold the GIL
    is_small = not in_threads and word_counts.sum() <= _MIN_TOKENS_FOR_PROCESSES
    results = run_jobs(jobs, costs, 1 if is_small else n_jobs, progress, in_threads)

    chains = results[: len(sizes)]
    weights = np.vstack([chain.words for chain in chains], dtype=np.float64)
    topics = Topics(
        weights,
        words,
        tokenizer=tokenizer,
        alpha=np.concatenate([chain.alpha for chain in chains]),
        topic_totals=weights.sum(axis=1) if chains[0].is_counts else None,
        word_counts=word_counts,
        document_counts=np.bincount(counts.indices, minlength=len(words)),
        n_documents=counts.shape[0],
        word_weights=word_weights,
        vectors=results[-1] if vectors else None,
        chain_sizes=sizes,
    )
    max_new_words = MAX_NEW_WORDS if vocabulary is None else 0
    topics = topics.with_knowledge(max_new_words=max_new_words, **own_vectors) if own_vectors else topics
    return topics if encoder is None else topics.with_encoder(sample.texts, encoder)


def choose_words(documents: Documents, min_df: int | None, max_words: int) -> tuple[str, ...]:
    """The most widespread words first."""
    if min_df is None:
        min_df = 1 + (len(documents) >= 100) + (len(documents) >= 5000)
    spread = np.bincount(documents.matrix().indices, minlength=len(documents.words)).tolist()
    ranked = sorted(
        (-count, word) for count, word in zip(spread, documents.words, strict=True) if count >= min_df
    )
    if not ranked:
        raise ValueError(
            f"No word occurs in {min_df} or more documents. Use a larger corpus, or lower min_df."
        )
    return tuple(word for _, word in ranked[:max_words])


def _chain_sizes(n_topics: Any, n_documents: int) -> list[int]:
    if n_topics is None:
        finest = min(max(n_documents // _DOCUMENTS_PER_TOPIC, 2), DEFAULT_CHAINS[-1])
        broader = [size for size in DEFAULT_CHAINS if 2 * size <= finest] or [finest // 3] * (finest >= 9)
        n_topics = [*broader, finest]
    sizes = list(n_topics) if np.ndim(n_topics) == 1 and len(n_topics) else [n_topics]
    for size in sizes:
        check_integer("n_topics", size)
    if max(sizes) > n_documents:
        raise ValueError(
            f"A corpus of {n_documents} non-empty documents is too small for {max(sizes)} topics."
        )
    if sum(sizes) > MAX_TOPICS:
        raise ValueError(f"n_topics adds up to {sum(sizes)}; the limit is {MAX_TOPICS}.")
    return [int(size) for size in sizes]


def _thinning(word_counts: NDArray) -> NDArray:
    """The share of each word to keep, so that none outnumbers the word of rank √J − 10.

    That levels about 160 of 30,000 words, and leaves a vocabulary of a hundred as it is.
    """
    ranked = np.sort(word_counts[word_counts > 0])[::-1]
    ceiling = ranked[max(int(len(ranked) ** 0.5) - 10, 0)]
    return ceiling / np.maximum(word_counts, ceiling) * (word_counts > 0)


def _sample_tokens(
    counts: sparse.csr_array, word_weights: NDArray, rng: np.random.Generator
) -> sparse.csr_array:
    """Whole counts with the weighted counts as their means."""
    expected = sparse.csr_array(
        (counts.data * word_weights[counts.indices], counts.indices, counts.indptr), counts.shape
    )
    sampled = round_randomly(expected, rng).astype(np.int32)
    if not sampled.nnz:
        raise ValueError("The corpus's counts are all far below 1. LDA takes counts, not weights.")
    return sampled[np.diff(sampled.indptr) > 0]
