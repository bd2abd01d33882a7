import subprocess
import sys

import pytest
import torch

from herder.core.errors import UserError
from herder.core.recipe.schema import Engine
from herder.models import hardware

CACHED = """
import sys
from herder.cli.main import main

assert main(sys.argv[1:]) == 0 and "torch" not in sys.modules
"""


def test_a_cached_command_loads_no_torch(herder, base, jsonl):
    dialogs = jsonl("dialogs.jsonl", [{"prompt": "Name a fruit.", "completion": "Fig."}])
    words = ["sft", "--model", str(base), "--data", dialogs, "--out", "out"]
    words += ["--device", "cpu"] if hardware.may_have_gpu() else []
    herder(*words)
    subprocess.run([sys.executable, "-P", "-c", CACHED, *words], check=True)


def test_torch_is_asked_wherever_there_is_a_driver_or_a_device_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert hardware.choose_hardware(Engine(device="cuda")).precision == "bf16"
    monkeypatch.setattr(hardware, "GPU_DRIVERS", [tmp_path])
    assert hardware.choose_hardware(Engine()).device == "cuda"
    with pytest.raises(UserError, match="torch finds none"):
        hardware.choose_hardware(Engine(device="mps"))
