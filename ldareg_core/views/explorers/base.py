"""What the explorers share: controls above one page, which is drawn again when a control changes."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any
from weakref import WeakSet

import ipywidgets as widgets
from IPython.display import HTML

from ldareg_core.supervised import NAME_WATCHERS
from ldareg_core.text.documents import is_matrix, text_column
from ldareg_core.views.explorers import markup


def first_texts(texts: Any, limit: int = 2000) -> list[Any]:
    if isinstance(texts, str):
        return [texts]
    if is_matrix(texts):
        raise TypeError("An explorer shows texts, so give it texts, tokens or events, and not their counts.")
    return list(islice(text_column(texts), limit))


class Explorer:
    def render(self) -> str:
        """The page for the controls' present values."""
        raise NotImplementedError

    def static(self) -> HTML:
        """The page as it stands, for a report."""
        return HTML(self.page.value)

    def names_changed(self) -> None:
        self._refresh()

    def _assemble(self, *rows: Sequence[widgets.Widget], model: Any = None) -> None:
        """`model` is the one whose topics the page names."""
        if model is not None:
            NAME_WATCHERS.setdefault(model, WeakSet()).add(self)
        self.page = widgets.HTML(markup.page(self.render()))  # an error here should reach the caller
        for control in (control for row in rows for control in row):
            control.style.description_width = "initial"
            control.layout.max_width = "98%"
            control.observe(lambda _: self._refresh(), "value")
        lines = [
            widgets.HBox(list(row), layout={"flex_flow": "row wrap", "grid_gap": "2px 16px"}) for row in rows
        ]
        self.widget = widgets.VBox([*lines, self.page])

    def _refresh(self) -> None:
        try:
            self.page.value = markup.page(self.render())
        except Exception as error:
            # ipywidgets would only log it, and leave a stale page standing.
            self.page.value = markup.page(markup.heading(f"{type(error).__name__}: {error}"))
            raise

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return self.widget._repr_mimebundle_(**options) | {
            "text/html": self.page.value,
            "text/plain": type(self).__name__,
        }


class Sliders(Explorer):
    """A figure under sliders: `Sliders(draw, strength=[0.1, 1, 10])` calls `draw(figure, strength)`."""

    def __init__(
        self, draw: Callable[..., None], size: tuple[float, float] = (9, 3), **choices: Sequence[Any]
    ) -> None:
        self._draw, self._size = draw, size
        self.controls = {
            name: widgets.SelectionSlider(options=list(values), index=len(values) // 2, description=name)
            for name, values in choices.items()
        }
        self._assemble(list(self.controls.values()))

    def render(self) -> str:
        figure = markup.new_figure(self._size, layout="constrained")
        self._draw(figure, **{name: control.value for name, control in self.controls.items()})
        return markup.picture(figure, self._draw.__name__)
