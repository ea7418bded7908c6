"""What the methods learn from a corpus alone, each computed once."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import TruncatedSVD
from sklearn.pipeline import Pipeline, make_pipeline

from ldareg_core.checks import check_gensim
from ldareg_core.encoders.choice import ENGLISH
from ldareg_core.evaluation.baselines import tfidf_vectorizer
from ldareg_core.evaluation.draws import Draw
from ldareg_core.running.cache import cached
from ldareg_core.text.documents import tokens_of
from ldareg_core.text.tokenizer import Tokenizer
from ldareg_core.topics.fit import fit_topics
from ldareg_core.topics.model import Topics

_SKIP_GRAM_TOKENS = 30_000_000  # passes are repeated until about this many tokens are seen

cached_topics = cached(fit_topics, ignore=("n_jobs", "progress"))


def trial_topics(draw: Draw) -> Topics:
    """The default topics, on one core: trials already run side by side."""
    return cached_topics(draw.corpus, random_state=draw.seed, n_jobs=1, progress=False)


@cached
def fit_lsa(corpus: list[str]) -> Pipeline:
    vectorizer = tfidf_vectorizer(stop_words="english", min_df=2, max_features=30_000, dtype=np.float32)
    matrix = vectorizer.fit_transform(corpus)
    return make_pipeline(vectorizer, TruncatedSVD(min(300, matrix.shape[1]), random_state=0).fit(matrix))


@cached
def fit_skip_gram(corpus: list[Any]) -> tuple[list[str], NDArray, NDArray]:
    """The words, their vectors and their IDF."""
    check_gensim("Skip-gram")
    from gensim.models import Word2Vec

    sentences = [tokens_of(text, Tokenizer()) for text in corpus]
    epochs = int(np.clip(_SKIP_GRAM_TOKENS // sum(map(len, sentences)), 5, 30))
    # One worker, since gensim repeats itself only then.
    vectors = Word2Vec(
        sentences, sg=1, window=10, min_count=3, sample=1e-4, epochs=epochs, workers=1, seed=0
    ).wv
    spread = Counter(word for sentence in sentences for word in set(sentence))
    return (
        vectors.index_to_key,
        vectors.vectors,
        np.log([len(corpus) / spread[word] for word in vectors.index_to_key]),
    )


def load_minilm() -> Any:
    """As a user would, and not through our `Encoder`."""
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(ENGLISH, device="cpu")


def embed_minilm(texts: list[str]) -> NDArray:
    return load_minilm().encode(texts, show_progress_bar=False)


cached_minilm = cached(embed_minilm)
