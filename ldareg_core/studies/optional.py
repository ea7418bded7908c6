"""The peers that a plain installation lacks. A study goes on without them, and says so."""

import sys
from collections.abc import Iterable
from importlib.util import find_spec

from ldareg_core.checks import check_gensim
from ldareg_core.encoders.choice import ENGLISH
from ldareg_core.encoders.encoder import open_encoder

_MODULES = {"SetFit": "setfit", "Captum": "captum"}


def available(peers: Iterable[str]) -> list[str]:
    """Those of `peers` that can run here. It prints a line for each of the others."""
    kept = []
    for peer in peers:
        if obstacle := _obstacle(peer):
            print(f"{peer} is left out: {obstacle}", file=sys.stderr)
        else:
            kept.append(peer)
    return kept


def _obstacle(peer: str) -> str | None:
    if peer in _MODULES and find_spec(_MODULES[peer]) is None:
        return f"it is not installed. To add it, run: pip install {_MODULES[peer]}"
    try:
        if peer == "skip-gram":
            check_gensim("it")
        if peer == "MiniLM":
            open_encoder(ENGLISH)
    except ModuleNotFoundError as error:
        return str(error)
    except OSError:
        return "its model could not be downloaded."
    return None
