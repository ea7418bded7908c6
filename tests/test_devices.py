import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from conftest import needs_cuda

from ldareg_core import LDARegClassifier, load


@pytest.mark.parametrize("device", ["simulated", pytest.param("cuda", marks=needs_cuda)])
def test_everything_runs_on_a_second_device(device):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", Path(__file__).with_name("on_device.py")]
    done = subprocess.run(
        command, env=os.environ | {"LDAREG_TEST_DEVICE": device}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-8000:]


def test_a_devices_error_is_not_blamed_on_the_file(planted, topics, tmp_path, monkeypatch):
    def out_of_memory(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    LDARegClassifier(topics, hidden_size=2, max_epochs=1).fit(*planted.sample(8, seed=2)).save(tmp_path / "m")
    monkeypatch.setattr(torch.nn.Module, "to", out_of_memory)
    with pytest.raises(torch.OutOfMemoryError):
        load(tmp_path / "m")
