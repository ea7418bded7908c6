"""One HTML page that needs no network."""

import html

_STYLE = """
body { font: 16px/1.55 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d8dee4; }
blockquote { margin: 1rem 0; padding: 0 1rem; border-left: 4px solid #d8dee4; color: #57606a; }
pre { font-size: 13px; margin: 0; white-space: pre-wrap; }
code { font-size: 0.9em; }
img { max-width: 100%; }
table { border: 0; margin: 0.8rem 0; border-collapse: collapse; font-size: 14px; }
td { font-variant-numeric: tabular-nums; }
th, td { border: 0; border-bottom: 1px solid #d8dee4; padding: 0.25rem 0.6rem; text-align: left !important; }
.input_area { background: #f6f8fa; border-radius: 6px; padding: 0.6rem 0.8rem; margin: 0.8rem 0; }
.output_subarea { overflow-x: auto; margin: 0.8rem 0; }
.prompt, .anchor-link { display: none; }
"""
# Nothing is fetched or run, whatever the page's texts hold.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def whole_page(title: str, body: str, style: str = "") -> str:
    return (
        f'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><title>{html.escape(title)}</title>'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<style>{style}{_STYLE}</style></head><body>{body}</body></html>\n"
    )
