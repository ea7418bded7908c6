import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ldareg_core.running.cache import cached, file_hash
from ldareg_core.running.fingerprints import code_fingerprint
from ldareg_core.running.trials import run_trials


def test_a_result_is_computed_once_for_each_value_of_its_arguments():
    calls = []

    def total(values, scale=1, progress=True):
        calls.append(values)
        time.sleep(0.05)
        return scale * sum(values)

    total = cached(total, ignore=("progress",))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, [[1, 2]] * 4)) == [3] * 4
    assert total([1, 2], scale=1, progress=False) == 3
    assert len(calls) == 1
    assert (total([1, 3]), total([1, 2], 2)) == (4, 6)


def test_the_fingerprint_follows_imports_and_ignores_comments(tmp_path):
    package = tmp_path / "ldareg_core"
    package.mkdir()
    (package / "top.py").write_text("def f():\n    from ldareg_core import middle\n")
    (package / "middle.py").write_text("from ldareg_core.leaf import X\n")

    def fingerprint(leaf, unrelated=""):
        (package / "leaf.py").write_text(leaf)
        (package / "unrelated.py").write_text(unrelated)
        return code_fingerprint.__wrapped__("ldareg_core.top", root=tmp_path)

    assert fingerprint('"""A."""\nX = 1') == fingerprint('"""B."""\nX = (1)  # one', "Y = 2")
    assert fingerprint("X = 1") != fingerprint("X = 2")


def test_a_function_outside_the_package_is_never_stale_either(tmp_path):
    def run(answer):
        script = f"from {cached.__module__} import cached\n@cached\ndef f(): return {answer}\nprint(f())"
        (tmp_path / "script.py").write_text(script)
        return subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True).stdout

    assert (run(1), run(2)) == ("1\n", "2\n")


def test_a_file_rewritten_with_its_old_size_and_date_gets_a_new_hash(tmp_path):
    path, hashes = tmp_path / "data", set()
    for content in (b"old", b"new"):
        time.sleep(0.02)
        path.write_bytes(content)
        os.utime(path, (0, 0))
        hashes.add(file_hash(path))
    assert len(hashes) == 2


def test_a_failed_trial_is_raised_after_the_others_have_run():
    done = []
    with pytest.raises(RuntimeError, match="1 of 3 trials failed"):
        run_trials(lambda n: done.append(1 / n), [(1,), (0,), (2,)], n_jobs=1)
    assert done == [1, 0.5]


def test_parallel_trials_get_one_thread_each_whatever_the_environment_allows(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    assert run_trials(os.getenv, [("OMP_NUM_THREADS",)] * 2, n_jobs=2) == ["1", "1"]


def test_reused_workers_follow_the_callers_working_folder(tmp_path, monkeypatch):
    run_trials(os.getcwd, [()] * 2, n_jobs=2)
    monkeypatch.chdir(tmp_path)
    assert run_trials(os.getcwd, [()] * 2, n_jobs=2) == [str(tmp_path.resolve())] * 2
