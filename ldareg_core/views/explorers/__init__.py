"""ipywidgets explorers. Outside a live notebook, each shows as a static page."""

from ldareg_core.views.explorers.base import Sliders
from ldareg_core.views.explorers.discovery import DiscoveryExplorer
from ldareg_core.views.explorers.labelling import LabellingExplorer
from ldareg_core.views.explorers.neurons import NeuronExplorer
from ldareg_core.views.explorers.predictions import PredictionExplorer
from ldareg_core.views.explorers.results import ResultExplorer
from ldareg_core.views.explorers.topics import TopicExplorer

__all__ = [
    "DiscoveryExplorer",
    "LabellingExplorer",
    "NeuronExplorer",
    "PredictionExplorer",
    "ResultExplorer",
    "Sliders",
    "TopicExplorer",
]
