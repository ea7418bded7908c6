"""`ldareg init`: the notebooks and their parameter files, copied out of the package."""

from pathlib import Path

from ldareg_core.storage import write_atomically

_PACKAGE = Path(__file__).parents[1]
_PATTERNS = ("notebooks/*.ipynb", "notebooks/tutorials/*.ipynb", "params/*.yaml")


def copy_templates(folder: Path) -> tuple[int, list[Path]]:
    """How many files were copied, and the ones that were left because the user's own differ."""
    # A wheel carries them inside the package, and a checkout beside it.
    root = _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent
    n_copied, kept = 0, []
    for source in (path for pattern in _PATTERNS for path in sorted(root.glob(pattern))):
        target, content = folder / source.relative_to(root), source.read_bytes()
        if not target.exists():
            write_atomically(target, content)
            n_copied += 1
        elif target.read_bytes() != content:
            kept.append(target)
    return n_copied, kept
