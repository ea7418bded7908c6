"""An executed notebook as one HTML page that needs no network."""

import html
from copy import deepcopy

from nbconvert import HTMLExporter
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

_STYLE = """
body { font: 16px/1.55 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d8dee4; }
blockquote { margin: 1rem 0; padding: 0 1rem; border-left: 4px solid #d8dee4; color: #57606a; }
pre { font-size: 13px; margin: 0; white-space: pre-wrap; }
code { font-size: 0.9em; }
img { max-width: 100%; }
table { border: 0; border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { border: 0; border-bottom: 1px solid #d8dee4; padding: 0.25rem 0.6rem; text-align: left !important; }
.input_area { background: #f6f8fa; border-radius: 6px; padding: 0.6rem 0.8rem; margin: 0.8rem 0; }
.output_subarea { overflow-x: auto; margin: 0.8rem 0; }
.prompt, .anchor-link { display: none; }
"""
# Nothing is fetched or run, whatever the notebook's texts hold.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def render_report(notebook: NotebookNode, title: str) -> str:
    notebook = deepcopy(notebook)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if not _is_progress_bar(output)]
            for output in cell.outputs:
                # A widget needs a kernel and scripts; the explorers carry a static page beside it.
                output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    body, _ = HTMLExporter(template_name="basic", embed_images=True).from_notebook_node(notebook)
    style = HtmlFormatter().get_style_defs(".highlight pre") + _STYLE
    return (
        f'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><title>{html.escape(title)}</title>'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<style>{style}</style></head><body>{body}</body></html>\n"
    )


def _is_progress_bar(output: NotebookNode) -> bool:
    return output.get("name") == "stderr" and (output.text.startswith("\r") or not output.text.strip())
