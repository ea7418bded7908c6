"""The baseline of every comparison, TF-IDF with a linear model; and any other estimator."""

from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, special
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from ldareg_core.evaluation.draws import Draw, Prediction
from ldareg_core.evaluation.linear import Featurize
from ldareg_core.text.features import inverse_frequency, weigh

# As our tokenizer: scikit-learn's default would drop one-letter words, split "don't", and take a whole phrase
# of Chinese, Japanese or Thai for one word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
WORD_PATTERN = rf"[{_UNSPACED}!?$£€]|[^\W{_UNSPACED}]+(?:'\w+)*"
WORDS: dict[str, Any] = {}
CONTENT_WORDS: dict[str, Any] = {"stop_words": "english"}
BIGRAMS: dict[str, Any] = {"ngram_range": (1, 2), "max_features": 100_000}
_MULTI_LABEL = (ClassifierChain, MultiOutputClassifier, OneVsRestClassifier)


def tfidf_vectorizer(**options: Any) -> TfidfVectorizer:
    return TfidfVectorizer(sublinear_tf=True, token_pattern=WORD_PATTERN, **options)


def tfidf(draw: Draw) -> list[Featurize]:
    """The variants among which `tuned_linear` chooses."""
    return tfidf_variants(draw.task.prose)


def tfidf_variants(texts: NDArray) -> list[Featurize]:
    return [tfidf_features(texts, **options) for options in (WORDS, CONTENT_WORDS, BIGRAMS)]


def tfidf_features(texts: NDArray, max_features: int | None = None, **options: Any) -> Featurize:
    """`tfidf_vectorizer` fitted on the training rows. The texts are counted only once, for all folds."""
    try:
        counts = CountVectorizer(token_pattern=WORD_PATTERN, **options).fit_transform(texts)
    except ValueError:  # the stop list has left no word
        counts = np.zeros((len(texts), 1))
    counts = sparse.csr_array(counts, dtype=np.float32)

    def featurize(train: NDArray, test: NDArray) -> tuple[Any, Any]:
        totals = (seen := counts[train]).sum(axis=0)
        columns = np.sort(np.argsort(-totals, kind="stable")[: np.count_nonzero(totals) or 1][:max_features])
        spread = np.bincount(seen.indices, minlength=len(totals))[columns]
        idf = inverse_frequency((spread + 1) / (len(train) + 1))
        return weigh(seen[:, columns], "tfidf", idf), weigh(counts[test][:, columns], "tfidf", idf)

    return featurize


def fit_and_predict(estimator: Any, draw: Draw) -> Prediction:
    """For any scikit-learn classifier. One that cannot read texts is given their TF-IDF."""
    coding, estimator = draw.task.coding, clone(estimator)
    texts, test = (draw.task.prose[rows].tolist() for rows in (draw.rows, draw.task.test))
    settings = estimator.get_params()
    estimator.set_params(
        **{n: draw.seed for n, v in settings.items() if n.endswith("random_state") and v is None}
    )
    parts, indicator = [estimator, *settings.values()], coding.indicator(draw.labels).astype(int)
    targets = indicator if coding.is_multilabel else coding.decode(indicator)
    if coding.is_multilabel and not any(isinstance(part, _MULTI_LABEL) for part in parts):
        estimator = OneVsRestClassifier(estimator)
    try:
        estimator.fit(texts, targets)
    except (ValueError, TypeError):
        if any(hasattr(part, "build_analyzer") for part in parts):
            raise  # it has a vectorizer, so the texts were not the trouble
        dense = (
            [] if get_tags(estimator).input_tags.sparse else [FunctionTransformer(methodcaller("toarray"))]
        )
        estimator = make_pipeline(tfidf_vectorizer(), *dense, estimator).fit(texts, targets)
    classes = coding.classes if coding.is_multilabel else estimator.classes_
    return over_all_classes(draw, classes, _probabilities(estimator, test, coding.is_multilabel))


def _probabilities(estimator: Any, texts: list[str], is_multilabel: bool) -> NDArray:
    if hasattr(estimator, "predict_proba"):
        found = estimator.predict_proba(texts)
        return np.column_stack([each[:, -1] for each in found]) if isinstance(found, list) else found
    if not hasattr(estimator, "decision_function"):
        guesses = estimator.predict(texts)
        return guesses if is_multilabel else guesses[:, None] == estimator.classes_
    if (margins := estimator.decision_function(texts)).ndim == 1:
        return special.expit(np.c_[-margins, margins])
    return special.expit(margins) if is_multilabel else special.softmax(margins, axis=1)


def predict_test(classifier: Any, draw: Draw) -> Prediction:
    """For a fitted `LDARegClassifier`."""
    probabilities = classifier.predict_proba(draw.test_texts)
    return over_all_classes(draw, classifier.classes_, probabilities, classifier.thresholds_)


def over_all_classes(
    draw: Draw, classes: NDArray, probabilities: NDArray, thresholds: Any = 0.5
) -> Prediction:
    """A class that the draw lacked gets the smoothed rate of no examples."""
    coding = draw.task.coding
    columns = pd.Index(coding.classes).get_indexer(classes)
    if np.shape(probabilities) != (shape := (len(draw.task.test), len(classes))):
        raise ValueError(f"Expected probabilities of shape {shape}, got {np.shape(probabilities)}.")
    filled = np.full((len(draw.task.test), len(coding.classes)), 0.5 / (len(draw.rows) + 1))
    filled[:, columns] = probabilities
    if not coding.is_multilabel:
        return Prediction(filled / filled.sum(axis=1, keepdims=True))
    all_thresholds = np.full(len(coding.classes), 0.5)
    all_thresholds[columns] = thresholds
    return Prediction(filled, all_thresholds)
