"""The machines that users have: busy, read-only, or with a plain installation."""

import ast
import os
import re
import subprocess
import sys
import threading
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from ldareg_core import LDARegClassifier, cache_folder, fit_topics, threads
from ldareg_core.nn.fast import deferred
from ldareg_core.running import cache
from ldareg_core.studies import optional

ROOT = Path(__file__).parents[1]


@pytest.fixture
def four_threads():
    with threadpool_limits(4):
        torch.set_num_threads(4)
        yield
    torch.set_num_threads(1)


def settings():
    return torch.get_num_threads(), {each["filepath"]: each["num_threads"] for each in threadpool_info()}


@pytest.mark.parametrize(("idle", "expected"), [(1, 1), (2, 2), (64, 4)])
def test_a_fit_takes_the_idle_cores_and_leaves_the_settings(
    planted, topics, four_threads, monkeypatch, idle, expected
):
    seen, step, before = set(), deferred.DeferredAdam.step, settings()

    def spy(*arguments):
        blas = max(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")
        seen.add((torch.get_num_threads(), blas))
        step(*arguments)

    monkeypatch.setattr(threads._load, "idle_cores", lambda: idle)
    monkeypatch.setattr(deferred.DeferredAdam, "step", spy)
    texts, labels = planted.sample(8, seed=2)
    model = LDARegClassifier(topics, prior="l2", hidden_size=4, max_epochs=1).fit(texts, labels)
    model.explain(texts)
    with pytest.raises(ValueError, match="one class"):
        model.fit(texts, [0] * 8)
    assert seen == {(expected, 1)}
    assert settings() == before


def test_calls_that_overlap_in_two_threads_leave_the_settings(four_threads):
    before, entered, may_leave = settings(), threading.Event(), threading.Event()

    def other():
        with threads.sharing_cores():
            entered.set()
            may_leave.wait()

    with threads.sharing_cores():
        (thread := threading.Thread(target=other)).start()
        entered.wait()
    may_leave.set()
    thread.join()
    assert settings() == before


def test_idle_cores_are_counted_over_a_recent_window(monkeypatch):
    load, counts = threads._Load(), []
    for now, spare in [(10, 0), (10.2, 0.78), (10.25, 0.78), (10.4, 1.28), (10.6, 1.3), (99, 300)]:
        monkeypatch.setattr(threads.time, "monotonic", lambda now=now: now)
        monkeypatch.setattr(threads, "_spare_seconds", lambda spare=spare: spare)
        counts.append(load.idle_cores())
    assert counts == [1, 4, 4, 2, 1, 1]


def test_it_works_where_numba_has_no_folder_for_its_cache():
    # Root may write anywhere, so leave Numba only a locator that finds nothing for a module.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    code = "from ldareg_core import *; print(*Tokenizer()('It works'))"
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.stdout == "it works\n", done.stderr


def test_a_read_only_home_gets_a_temporary_cache(tmp_path, monkeypatch):
    (tmp_path / "home").write_text("a file, so that nothing can be made under it")
    monkeypatch.setattr(cache_folder.platformdirs, "user_cache_path", lambda name: tmp_path / "home" / name)
    monkeypatch.setenv("LDAREG_CACHE", "")
    with pytest.warns(match="set LDAREG_CACHE"):
        folder = cache_folder.cache_folder()
    assert folder.is_dir()
    assert cache_folder.cache_folder() == folder


def test_a_missing_peer_is_left_out_with_one_line(monkeypatch, capsys):
    def offline(name):
        raise OSError

    monkeypatch.setitem(sys.modules, "captum", None)
    monkeypatch.setattr(optional, "open_encoder", offline)
    assert optional.available(["TF-IDF", "Captum", "MiniLM"]) == ["TF-IDF"]
    assert capsys.readouterr().err.splitlines() == [
        "Captum is left out: it is not installed. To add it, run: pip install captum",
        "MiniLM is left out: its model could not be downloaded.",
    ]


def test_without_gensim_the_rest_works_and_the_error_says_how_to_get_it(corpus, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "gensim", None)
    assert fit_topics(corpus[:40], 2, progress=False).n_topics == 2
    assert "gensim" not in cache.library_versions.__wrapped__()
    assert optional.available(["skip-gram", "TF-IDF"]) == ["TF-IDF"]
    assert "ldareg_core.install_gensim" in capsys.readouterr().err
    with pytest.raises(ModuleNotFoundError, match=r"python -m ldareg_core\.install_gensim"):
        fit_topics(corpus[:40], 2, backend="gensim", progress=False, n_jobs=1)


def test_a_command_ends_in_silence_once_triton_is_loaded(tmp_path):
    pytest.importorskip("triton")
    code = "import triton; from ldareg_core.cli import main; main(['init', 'study'])"
    ended = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True)
    assert b"leaked" not in ended.stderr


def test_a_plain_installation_has_all_that_is_imported():
    def plain(name):
        return re.match(r"[\w-]+", name)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared, providers = set(map(plain, project["dependencies"])), metadata.packages_distributions()
    imported = set()
    for path in (ROOT / "ldareg_core").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            imported |= {alias.name for alias in node.names} if isinstance(node, ast.Import) else set()
            imported |= {node.module} if isinstance(node, ast.ImportFrom) else set()
    for path in (ROOT / "notebooks").rglob("*.ipynb"):
        imported |= set(
            re.findall(r'^\s*"(?:from|import) ([\w.]+)(?: import| as|\\n)', path.read_text(), re.M)
        )
    outside = {name.partition(".")[0] for name in imported} - {"ldareg_core", *sys.stdlib_module_names}
    lacking = {name for name in outside if declared.isdisjoint(map(plain, providers.get(name, [])))}
    assert lacking == {*optional._MODULES.values(), "distributed", "gensim"}
