"""With the required packages alone, posenc works or says in one line what to install."""

import json
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from posenc import _extras
from posenc._extras import EXTRAS

# Hides the optional packages, and notes each attempt to import one.
PROGRAM = """
import contextlib, io, json, sys

hidden, calls = json.loads(sys.argv[1])
tried = []

class Hide:
    def find_spec(name, path=None, target=None):
        if name in hidden:
            tried.append(name)
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.meta_path.insert(0, Hide)
results = {}
for call in calls:
    tried.clear()
    errors, code = io.StringIO(), 0
    with contextlib.redirect_stderr(errors), contextlib.redirect_stdout(io.StringIO()):
        try:
            if call.startswith("posenc "):
                from posenc.cli import main
                main(call.split()[1:])
            exec(call)
        except SystemExit as stop:
            code = stop.code or 0
        except ImportError as error:
            code = 2 if isinstance(error, posenc.PosencError) else 1
            print(error, file=errors)
    results[call] = {"code": code, "errors": errors.getvalue(), "tried": list(tried)}
print(json.dumps(results))
"""

WORKS = [
    "import posenc; assert not {'typer', 'rich', 'chardet'} & sys.modules.keys()",
    "posenc.RoPE(8)(posenc.Sinusoidal(8).table(4))",
    "posenc --help",
    "posenc info",
    "posenc check --dim 8 --length 50 --dtype bfloat16",
    "posenc table 4 8 --dtype bfloat16",
    "posenc table 4 8 -o table.npy",
    *(
        f"posenc table 64 8 --dtype bfloat16 -o table.{end}"
        for end in ("safetensors", "csv", "json")
    ),
    "posenc inspect table.safetensors",
    "posenc inspect config.json",
    "posenc diff table.csv table.json",
    "posenc extend config.json --length 2048 -o longer.json",
    "posenc explore config.json --no-open",
]
NEEDS = {
    "import posenc.torch": "torch",
    "posenc.torch": "torch",
    "posenc.figures": "plot",
    "posenc.Sinusoidal(8).table(4, dtype='bfloat16')": "checkpoints",
    "posenc.read_config('publisher/model')": "checkpoints",
    "posenc.hf.patch(object())": "(torch|hf)",
    "posenc plot heatmap": "plot",
    "posenc lab order": "torch",
    "posenc inspect publisher/model": "checkpoints",
    "posenc inspect weights.pt": "torch",
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    with zipfile.ZipFile(folder / "weights.pt", "w") as archive:
        archive.writestr("weights/data.pkl", b"")
    config = {"model_type": "llama", "hidden_size": 64, "num_attention_heads": 4}
    (folder / "config.json").write_text(json.dumps({**config, "max_position_embeddings": 512}))
    command = [sys.executable, "-c", PROGRAM, json.dumps([list(EXTRAS), [*WORKS, *NEEDS]])]
    return json.loads(subprocess.check_output(command, cwd=folder))


@pytest.mark.parametrize("call", WORKS)
def test_no_optional_package_is_imported(results, call):
    assert results[call] == {"code": 0, "errors": "", "tried": []}


@pytest.mark.parametrize("call", NEEDS)
def test_a_missing_extra_is_one_line(results, call):
    assert results[call]["code"] == 2
    assert re.fullmatch(rf".*posenc\[{NEEDS[call]}\].*\n", results[call]["errors"])


def test_each_package_is_in_the_extra_that_the_message_names():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    declared = {
        re.split(r"[\[>]", requirement)[0].replace("-", "_"): extra
        for extra, requirements in project["project"]["optional-dependencies"].items()
        for requirement in requirements
        if not requirement.startswith("posenc[")
    }
    assert declared == EXTRAS


def test_a_broken_package_is_not_called_missing(tmp_path, monkeypatch):
    (tmp_path / "posenc_broken.py").write_text("import posenc_absent")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError, match="posenc_absent"):
        _extras.require("posenc_broken", "this test")
