"""The baseline of every comparison, TF-IDF with a linear model; and any other estimator."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

from ldareg_core.evaluation.draws import Draw, Prediction
from ldareg_core.evaluation.linear import Featurize

WORD_PATTERN = r"\w+(?:'\w+)*|[!?$£€]"  # scikit-learn's default would drop one-letter words and split "don't"
WORDS: dict[str, Any] = {}
CONTENT_WORDS = {"stop_words": "english"}
BIGRAMS = {"ngram_range": (1, 2), "max_features": 100_000}


def tfidf_vectorizer(**options: Any) -> TfidfVectorizer:
    return TfidfVectorizer(sublinear_tf=True, token_pattern=WORD_PATTERN, **options)


def tfidf(draw: Draw) -> list[Featurize]:
    """The variants among which `tuned_linear` chooses."""
    return [partial(tfidf_features, draw.task.prose, options) for options in (WORDS, CONTENT_WORDS, BIGRAMS)]


def tfidf_features(texts: NDArray, options: dict[str, Any], train: NDArray, test: NDArray) -> tuple[Any, Any]:
    vectorizer = tfidf_vectorizer(**options)
    return vectorizer.fit_transform(texts[train]), vectorizer.transform(texts[test])


def fit_and_predict(estimator: Any, draw: Draw) -> Prediction:
    """For any scikit-learn classifier. One that cannot read texts is given their TF-IDF."""
    coding, (texts, test) = (
        draw.task.coding,
        (draw.task.prose[rows].tolist() for rows in (draw.rows, draw.task.test)),
    )
    indicator, estimator = coding.indicator(draw.labels).astype(int), clone(estimator)
    unseeded = [
        n for n, value in estimator.get_params().items() if n.endswith("random_state") and value is None
    ]
    estimator.set_params(**dict.fromkeys(unseeded, draw.seed))
    targets = indicator if coding.is_multilabel else indicator.argmax(axis=1)
    if coding.is_multilabel:
        estimator = OneVsRestClassifier(estimator)
    try:
        estimator.fit(texts, targets)
    except (ValueError, TypeError):
        estimator = make_pipeline(tfidf_vectorizer(), estimator).fit(texts, targets)
    if hasattr(estimator, "predict_proba"):
        probabilities = estimator.predict_proba(test)
    elif not hasattr(estimator, "decision_function"):
        guesses = estimator.predict(test)
        probabilities = guesses if coding.is_multilabel else guesses[:, None] == estimator.classes_
    elif (margins := estimator.decision_function(test)).ndim == 1 or coding.is_multilabel:
        probabilities = special.expit(np.c_[-margins, margins] if margins.ndim == 1 else margins)
    else:
        probabilities = special.softmax(margins, axis=1)
    return over_all_classes(draw, coding.classes[estimator.classes_], probabilities)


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
