"""What the scikit-learn estimators share."""

from numbers import Integral
from typing import Any, Self

from sklearn.base import BaseEstimator

from ldareg_core.nn.devices import resolve_device
from ldareg_core.topics.model import Topics


class NetworkEstimator(BaseEstimator):
    """One with the settings `topics`, `device` and `random_state`, and a `network_` once it is fitted."""

    topics: Any

    def set_params(self, **settings: Any) -> Self:
        """A new `device` also moves a fitted network there."""
        if "device" in settings:
            self._move(settings["device"])
        return super().set_params(**settings)

    def _move(self, device: str) -> None:
        if network := getattr(self, "network_", None):
            network.to(resolve_device(device))

    def _check_topics(self) -> None:
        if not isinstance(self.topics, Topics):
            raise TypeError(
                "topics must be a Topics. Use fit_topics, Topics(phi, vocabulary) or Topics.from_*."
            )

    def _settings_to_save(self) -> dict[str, Any]:
        settings = self.get_params(deep=False)
        del settings["topics"], settings["device"]
        return settings | ({} if isinstance(settings["random_state"], Integral) else {"random_state": None})
