"""The `ldareg` command. Nothing heavy is imported until a command runs."""

import argparse
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path

from ldareg_core import __version__


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    try:
        print(arguments.command(arguments))
    except (ValueError, OSError, ImportError) as error:
        sys.exit(f"ldareg: {error}")
    except KeyboardInterrupt:
        print("ldareg: interrupted. The same command resumes from the finished trials.", file=sys.stderr)
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ldareg", description="LDA-Reg Workbench")
    parser.add_argument("--version", action="version", version=__version__)
    summary = "execute a notebook, or a grid of its parameters, and print the path of the result"
    run = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "run", help=summary, description=summary
    )
    run.set_defaults(command=_run)
    add = run.add_argument
    add("notebook", type=Path)
    add(
        "-f",
        dest="files",
        metavar="PARAMS",
        type=Path,
        action="append",
        default=[],
        help="a YAML file of parameters",
    )
    add(
        "-p",
        dest="pairs",
        metavar=("NAME", "VALUE"),
        nargs=2,
        action="append",
        default=[],
        help="one parameter",
    )
    add("--grid", metavar="FILE", type=Path, help="a YAML file with a list of values for each name")
    add("--output", metavar="DIR", type=Path, help="default: a folder under outputs/")
    add("--jobs", metavar="N", type=int, default=1, help="grid points to run at once, sharing cores and GPUs")
    add("--scheduler", metavar="ADDRESS", help="run the grid on this Dask scheduler")
    return parser


def _run(arguments: argparse.Namespace) -> Path:
    from ldareg_core.running.parameters import parse_value, read_parameters
    from ldareg_core.running.sweep import run_notebook, run_sweep

    notebook, grid = arguments.notebook, arguments.grid
    parameters = {name: value for path in arguments.files for name, value in read_parameters(path).items()}
    parameters |= {name: parse_value(text) for name, text in arguments.pairs}
    labels = [path.stem.removeprefix(f"{notebook.stem}.") for path in [*arguments.files, grid] if path]
    if arguments.pairs:  # or a run with other values would replace this one's files
        labels.append(f"{zlib.crc32(repr(sorted(arguments.pairs)).encode()):08x}")
    output = arguments.output or Path("outputs", ".".join([notebook.stem, *labels]))
    if grid:
        return run_sweep(
            notebook, parameters, read_parameters(grid), output, arguments.jobs, arguments.scheduler
        )
    if arguments.scheduler or arguments.jobs != 1:
        raise ValueError("--jobs and --scheduler spread a --grid. One notebook uses all cores by itself.")
    return run_notebook(notebook, parameters, output)


if __name__ == "__main__":
    main()
