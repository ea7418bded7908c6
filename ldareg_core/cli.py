"""The `ldareg` command's arguments and error messages. Nothing heavy is imported until a command runs."""

import argparse
import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from ldareg_core import __version__


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    # The libraries make a million lasting objects, and searching those for garbage takes a second.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"ldareg: {message}", file=sys.stderr)
            from ldareg_core import commands

            getattr(commands, arguments.command)(arguments)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (ValueError, OSError, ImportError, MemoryError, FloatingPointError) as error:
        sys.exit(f"ldareg: {str(error) or type(error).__name__}")
    except KeyboardInterrupt:
        resumes = " The same command resumes from the finished trials." * (arguments.command == "run")
        print(f"\nldareg: interrupted.{resumes}", file=sys.stderr)
        sys.exit(130)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # it would print pages of warnings about the objects that are left
        gc.freeze()


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="ldareg", description="LDA-Reg Workbench")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")
    for name, summary, add_arguments in [
        ("fit", "train on a table of labelled texts, cross-validate, and write a report", _fit),
        ("predict", "label the rows of a table, as CSV on standard output", _predict),
        ("init", "copy the notebooks and their parameter files into a folder", _init),
        ("run", "execute a notebook, or a grid of its parameters, and print the path of the result", _run),
    ]:
        add_arguments(commands.add_parser(name, help=summary, description=summary))
    return parser


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _table(parser: argparse.ArgumentParser) -> Any:
    parser.add_argument("table", type=_path, help="CSV, TSV, Excel, JSON Lines or Parquet; compressed or not")
    add = parser.add_argument_group("the table", "A column is a name, or a position from 1.").add_argument
    add("--text", metavar="COL", help="default: text")
    add("--id", metavar="COL", help="a column to carry into the output")
    add("--encoding", help="default: utf-8")
    add("--separator", metavar="CHAR", help="between cells; by default it is detected")
    add("--header", action=argparse.BooleanOptionalAction, help="by default it is detected")
    add("--quoting", action=argparse.BooleanOptionalAction, help="of cells; by default it is detected")
    add("--all-rows", action="store_const", const=True, help="also those like totals or a second header")
    add("--sheet", help="of a workbook")
    return add


def _fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", metavar="MODEL", type=_path, required=True)
    parser.add_argument("--report", metavar="DIR", type=_path, help="default: a new folder beside the model")
    add = _table(parser)
    add("--label", metavar="COL", action="append", help="default: label; repeat for several; '' for none")
    add("--label-separator", metavar="CHAR", help="between the labels of one cell; '' for none")
    add("--missing-label", metavar="LABEL", help="a label that stands for a blank, such as NA or []")
    add("--none-label", metavar="LABEL", help="a label that says that none apply, such as none or []")
    add("--tick", metavar="WORD", help="what means yes in several label columns; '' if they hold labels")
    add("--numeric", action=argparse.BooleanOptionalAction, help="the labels are measurements, not classes")
    add("--group", metavar="COL", help="rows that share a value stay in one fold")
    add("--by", metavar="COL", help="also give the labels' shares for each of its values, such as years")

    add = parser.add_argument_group("rounds of labelling").add_argument
    add("--add", metavar="FILE", type=_path, action="append", help="a filled to_label.csv; repeat for more")
    add("--screen", metavar="LABEL", help="find all texts with this label, the likeliest first")
    add(
        "--random-sample",
        action=argparse.BooleanOptionalAction,
        help="the table's labelled rows are a random sample of it; by default that is tested",
    )

    group = parser.add_argument_group("the corpus", "By default, the table's own texts.")
    add = group.add_mutually_exclusive_group().add_argument
    add("--corpus", metavar="PATH", type=_path, help="a table, a file of lines, a folder or an archive")
    add("--topics", metavar="FILE", type=_path, help="saved topics, or an earlier model for its topics")
    add = group.add_argument
    add("--corpus-text", metavar="COL", help="default: the column with the most text")
    add("--corpus-encoding", metavar="ENCODING", help="default: that of the table")
    add("--corpus-lines", action=argparse.BooleanOptionalAction, help="each line is a document")
    add("--max-documents", metavar="N", type=_count, help="read only the first N")
    add("--n-topics", metavar="K", type=_count, help="default: a tree of 25, 50 and 200")
    add("--max-words", metavar="N", type=_count, help="default: 30000")

    add = parser.add_argument_group("outside knowledge").add_argument
    add("--encoder", metavar="NAME", default="auto", help="a sentence encoder's name or folder, or none")
    add("--keep-encoder", action="store_const", const=True, help="predict with it: better, and far slower")
    add("--codebook", metavar="FILE", type=_path, help="a table with a label and its description in each row")

    group = parser.add_argument_group("the model")
    add = group.add_mutually_exclusive_group().add_argument
    add("--precision", metavar="P", type=float, help="save a threshold that reaches it, such as 0.9")
    add("--recall", metavar="R", type=float, help="likewise")
    add = group.add_argument
    add("--positive", metavar="LABEL", help="the label of that threshold; default: the rarer of two")
    add("--balanced", dest="class_weight", action="store_const", const="balanced", help="favour rare labels")
    add("--without-topic", metavar="ID", dest="without_topics", action="append", help="ignore its words")
    add("--folds", metavar="N", type=_count, help="default: 20, or fewer for many labels; 0 for none")
    add("--prior", choices=["correlated", "paper", "l1", "l2"])
    add("--network", choices=["mlp", "lstm"])
    add("--hidden-size", metavar="N", type=_count, help="of a trained network; default: 128")
    add("--seed", metavar="N", type=_count, default=0)
    add("--device", help="auto, cpu or cuda")


def _predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=_path)
    add("--output", metavar="CSV", type=_path, help="in place of standard output")
    add("--top-topics", metavar="N", type=_count, default=0, help="add a reason, and the label's top topics")
    add("--device", help="auto, cpu or cuda")
    _table(parser)


def _init(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=_path)


def _run(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("notebook", type=_path)
    add(
        "-f",
        dest="files",
        metavar="PARAMS",
        type=_path,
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
    add("--grid", metavar="FILE", type=_path, help="a YAML file with a list of values for each name")
    add("--output", metavar="DIR", type=_path, help="default: a folder under outputs/")
    add("--jobs", metavar="N", type=int, default=1, help="grid points to run at once, sharing cores and GPUs")
    add("--scheduler", metavar="ADDRESS", help="run the grid on this Dask scheduler")


if __name__ == "__main__":
    main()
