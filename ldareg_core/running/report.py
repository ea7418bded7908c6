"""An executed notebook as one HTML page that needs no network."""

from copy import deepcopy

from nbconvert import HTMLExporter
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

from ldareg_core.views.page import whole_page


def render_report(notebook: NotebookNode, title: str) -> str:
    notebook = deepcopy(notebook)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if not _is_progress_bar(output)]
            for output in cell.outputs:
                # A widget needs a kernel and scripts; the explorers carry a static page beside it.
                output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    body, _ = HTMLExporter(template_name="basic", embed_images=True).from_notebook_node(notebook)
    return whole_page(title, body, HtmlFormatter().get_style_defs(".highlight pre"))


def _is_progress_bar(output: NotebookNode) -> bool:
    return output.get("name") == "stderr" and (output.text.startswith("\r") or not output.text.strip())
