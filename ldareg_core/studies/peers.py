"""What a user would pick instead: each gives the feature variants among which its linear model is tuned."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import StandardScaler, normalize

from ldareg_core.evaluation.baselines import tfidf
from ldareg_core.evaluation.draws import Draw, Prediction, as_prose
from ldareg_core.evaluation.linear import Featurize, tuned_linear
from ldareg_core.studies.corpus_models import (
    cached_minilm,
    embed_minilm,
    fit_lsa,
    fit_skip_gram,
    trial_topics,
)
from ldareg_core.text.documents import read_documents
from ldareg_core.text.tokenizer import Tokenizer


def tfidf_with_lsa(draw: Draw) -> list[Featurize]:
    lsa = fit_lsa(as_prose(draw.corpus)).transform(draw.task.prose)

    def featurize(of_words: Featurize, rank: int, weight: float, train: NDArray, test: NDArray) -> Any:
        words = of_words(train, test)
        dense = _dense(normalize(lsa[:, :rank]), train, test)
        return [sparse.hstack([a, weight * b], format="csr") for a, b in zip(words, dense, strict=True)]

    words, content_words, bigrams = tfidf(draw)
    variants = [(words, 100, 1.0), (content_words, 100, 1.0), (content_words, 300, 0.5), (bigrams, 300, 0.5)]
    return [partial(featurize, *variant) for variant in variants]


def lda_features(draw: Draw) -> list[Featurize]:
    mixtures = trial_topics(draw).transform(draw.task.texts)
    return [partial(_dense, features) for features in (mixtures, np.sqrt(mixtures), np.log(mixtures))]


def skip_gram(draw: Draw) -> list[Featurize]:
    words, vectors, idf = fit_skip_gram(draw.corpus)
    counts = read_documents(draw.task.texts, Tokenizer()).matrix({word: j for j, word in enumerate(words)})
    centred = normalize(vectors - vectors.mean(axis=0))
    return [
        partial(_dense, normalize(counts @ table)) for table in (vectors, centred, centred * idf[:, None])
    ]


def minilm(draw: Draw) -> list[Featurize]:
    if draw.task.is_events:  # what stands for a patient's record stays off the disk
        embeddings = embed_minilm([text.replace("_", " ") for text in draw.task.prose])
    else:
        embeddings = cached_minilm(draw.task.texts.tolist())
    return dense_variants(embeddings)


def dense_variants(vectors: NDArray) -> list[Featurize]:
    return [partial(_dense, vectors, standardize=choice) for choice in (False, True)]


def _dense(features: NDArray, train: NDArray, test: NDArray, standardize: bool = False) -> tuple[Any, Any]:
    """Centred, with a total variance of 1 as TF-IDF has, so that one grid of C suits every peer."""
    scaled = StandardScaler(with_std=standardize).fit(features[train]).transform(features).astype(np.float64)
    scaled /= np.sqrt(scaled[train].var(axis=0).sum())
    return scaled[train], scaled[test]


PEERS: dict[str, Callable[[Draw], list[Featurize]]] = {
    "TF-IDF": tfidf,
    "LDA features": lda_features,
    "TF-IDF + LSA": tfidf_with_lsa,
    "skip-gram": skip_gram,
    "MiniLM": minilm,
}


def predict_by_peer(name: str, draw: Draw) -> Prediction:
    return tuned_linear(draw, PEERS[name](draw))
