"""What each `ldareg` command does. Each imports only what it needs, once its arguments have been checked."""

import shlex
import sys
import warnings
import zlib
from argparse import Namespace
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

from ldareg_core.io.outputs import check_replaceable, replacing_own
from ldareg_core.storage import can_write_in, check_model_path, saved_kind


def init(arguments: Namespace) -> None:
    from ldareg_core.workflow.templates import copy_templates

    n_copied, kept = copy_templates(arguments.folder)
    if kept:
        warnings.warn(f"Kept your own {', '.join(path.name for path in kept)}.", stacklevel=1)
    print(
        f"Copied {n_copied} files to {arguments.folder}. There, try: ldareg run notebooks/00_quickstart.ipynb"
    )


def run(arguments: Namespace) -> None:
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
        print(
            run_sweep(
                notebook, parameters, read_parameters(grid), output, arguments.jobs, arguments.scheduler
            )
        )
    elif arguments.scheduler or arguments.jobs != 1:
        raise ValueError("--jobs and --scheduler spread a --grid. One notebook uses all cores by itself.")
    else:
        print(run_notebook(notebook, parameters, output))


def fit(arguments: Namespace) -> None:
    from ldareg_core.io.codebooks import read_codebook
    from ldareg_core.io.labelled import read_labelled

    output = arguments.output
    _check_fit_outputs(output, arguments.report)
    options = _given(
        arguments,
        "group",
        "id",
        "by",
        "label_separator",
        "missing_label",
        "none_label",
        "tick",
        "numeric",
        *_READING,
    )
    if arguments.codebook and arguments.numeric is None:
        options["numeric"] = False  # numbers that have descriptions are codes
    table = read_labelled(arguments.table, arguments.text or "text", arguments.label or "label", **options)
    settings = _given(
        arguments,
        "prior",
        "network",
        "hidden_size",
        "class_weight",
        "without_topics",
        "keep_encoder",
        "device",
    )
    if arguments.codebook:
        settings["codebook"] = read_codebook(
            arguments.codebook, table["label"], arguments.encoding or "utf-8"
        )

    from ldareg_core.workflow.fitting import NeedsLabels, Target, fit_table
    from ldareg_core.workflow.report import earlier_sheets, unused_folder, write_first_sheet, write_report

    targets = [
        Target(name, value, arguments.positive or arguments.screen)
        for name, value in _given(arguments, "precision", "recall").items()
    ]
    if arguments.positive and not targets:
        raise ValueError("--positive goes with --precision or --recall.")
    sheets, stem = arguments.add or [], output.with_name(f"{output.stem}-report")
    try:
        outcome = fit_table(
            table,
            _corpus(arguments),
            add=sheets,
            earlier=earlier_sheets([output.parent, arguments.table.parent], sheets),
            encoder=None if arguments.encoder.lower() == "none" else arguments.encoder,
            target=next(iter(targets), None),
            screen=arguments.screen,
            n_folds=arguments.folds,
            random_sample=arguments.random_sample,
            topic_options=_given(arguments, "n_topics", "max_words"),
            random_state=arguments.seed,
            **settings,
        )
    except NeedsLabels as error:
        if not len(error.sheet):
            raise
        sheet = write_first_sheet(error.sheet, arguments.report or unused_folder(stem))
        raise ValueError(f"{error} To begin, fill in {sheet}, and pass it to --add.") from None
    outcome.classifier.save(output)
    folder = write_report(outcome, arguments.report or unused_folder(stem)).parent
    files = ", ".join(sorted(path.name for path in folder.glob("[!.]*")))
    print(f"{outcome}\n\nModel: {output}\nIn {folder}: {files}")
    if len(outcome.to_label):
        names = [*["labels.csv"] * bool(len(outcome.labels)), "to_label.csv"]
        print(
            "For another round, fill in to_label.csv, and fit with",
            *(f"--add {shlex.quote(str(folder / name))}" for name in names),
        )


def predict(arguments: Namespace) -> None:
    from tqdm import tqdm

    from ldareg_core.io.export import as_csv
    from ldareg_core.io.tables import Reading
    from ldareg_core.workflow.predicting import stream_predictions

    if output := arguments.output:
        _check_writable(output)
        if output.resolve() == arguments.table.resolve():
            raise ValueError(f"{output} holds the texts, so it is left alone. Choose another --output.")
        check_replaceable(output)
        if output.suffix.lower() in (".xlsx", ".xls", ".parquet", ".jsonl", ".json", ".tsv", ".gz"):
            raise ValueError("Predictions are written as CSV. Give --output a name that ends in .csv.")
    model = _model(arguments)
    reading = Reading(**_given(arguments, *_READING))
    tables = stream_predictions(
        model, arguments.table, arguments.text, arguments.id, reading, arguments.top_topics
    )
    with (
        replacing_own(output) if output else nullcontext(sys.stdout.buffer) as stream,
        tqdm(desc="Predicting", unit=" rows", delay=2) as progress,
    ):
        for number, table in enumerate(tables):
            stream.write(as_csv(table, header=not number).encode(errors="replace"))
            stream.flush()
            progress.update(len(table))


_READING = ("encoding", "separator", "header", "sheet", "quoting", "all_rows")


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _model(arguments: Namespace) -> Any:
    from ldareg_core.predictor import load_linear

    if not (arguments.top_topics or arguments.device) and (linear := load_linear(arguments.model)):
        return linear
    from ldareg_core.loading import load

    model = load(arguments.model, **_given(arguments, "device"))
    if not hasattr(model, "trained_"):
        raise ValueError(f"{arguments.model} holds no classifier. Make one with ldareg fit.")
    return model


def _corpus(arguments: Namespace) -> Any:
    from ldareg_core.io.corpora import read_corpus
    from ldareg_core.loading import load
    from ldareg_core.topics.model import Topics

    path = arguments.topics or arguments.corpus
    if path is None:
        return None
    if not (arguments.topics or saved_kind(path) or path.suffix == ".ldareg"):
        encoding = arguments.corpus_encoding or arguments.encoding or "utf-8"
        texts = read_corpus(path, text=arguments.corpus_text, encoding=encoding, lines=arguments.corpus_lines)
        return islice(texts, arguments.max_documents)
    if _given(arguments, "n_topics", "max_words", "max_documents"):
        raise ValueError("--n-topics, --max-words and --max-documents do not apply to saved topics.")
    saved = load(path, device="cpu")
    if not isinstance(topics := getattr(saved, "topics", saved), Topics):
        raise ValueError(f"{path} holds no topics.")
    return topics


def _check_fit_outputs(model: Path, report: Path | None) -> None:
    _check_writable(model)
    check_model_path(model)
    if saved_kind(model) not in (None, "classifier", "regressor"):
        raise ValueError(f"{model} holds topics or a student, so it is left alone. Choose another --output.")
    if report:
        _check_writable(report / "report.html")
        if report.resolve() == model.resolve() or (report.exists() and any(report.iterdir())):
            raise ValueError(f"{report} is not a new or empty folder. Choose another --report.")


def _check_writable(path: Path) -> None:
    """Now, and not after the work is done."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Give --output the name of a file.")
    if not can_write_in(path.parent):
        raise PermissionError(f"Cannot write in {path.parent}.")
