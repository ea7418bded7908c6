"""`LDARegRegressor`: from a text to a number, with an interval."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin

from ldareg_core.nn.fitting import Job
from ldareg_core.nn.likelihoods import Gaussian, Likelihood
from ldareg_core.supervised import LDARegEstimator
from ldareg_core.text.labels import Labels
from ldareg_core.text.measurements import Measurements
from ldareg_core.trained import Trained


@dataclass(eq=False, repr=False)
class LDARegRegressor(RegressorMixin, LDARegEstimator):
    """Predicts a number from a text, such as a rating. Its inputs and settings are `LDARegClassifier`'s.

    `score` is R². The contributions from `explain` are in the number's own units.
    """

    _kind: ClassVar[str] = "regressor"

    def predict(self, X: Any) -> NDArray[np.float64]:
        outputs = self._outputs(X, warn=True)
        return self._measurements.values(outputs)

    def predict_interval(self, X: Any, level: float = 0.9) -> NDArray[np.float64]:
        """Samples × 2: bounds that hold a new text's true value with probability `level`.

        They add the errors of held-out texts to the prediction, so all are equally wide. If too few texts
        were held out for this level (0.9 takes 19), they are infinite.
        """
        outputs = self._outputs(X, warn=True)
        return self._measurements.with_bounds(outputs, level)[:, 1:]

    @property
    def _measurements(self) -> Measurements:
        assert isinstance(self.trained_.labels, Measurements)
        return self.trained_.labels

    def _coding(self, y: Any, sample_weight: Any) -> Labels:
        return Measurements.fit(y, sample_weight)

    def _likelihood(self, labels: Labels) -> Likelihood:
        return Gaussian()

    def _completed(self, trained: Trained, job: Job) -> Trained:
        assert isinstance(trained.labels, Measurements)
        if (outputs := trained.fitted.held_out_logits) is None:
            return trained
        # A network may have used only the first folds.
        errors = job.held_out().values[: len(outputs), 0] - outputs[:, 0]
        return replace(trained, labels=trained.labels.with_errors(errors.numpy()))
