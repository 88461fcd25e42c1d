"""`posenc info`, `--version` and `--help`."""

import json

import numpy as np
import pytest

import posenc
from posenc import _extras
from posenc._kernels import cpu
from posenc.cli import COMMANDS


def test_info_names_the_kernel_in_use(cli, kernel):
    report = json.loads(cli("info", "--json").out)
    assert (report["kernel"], report["version"]) == (kernel, posenc.__version__)
    assert report["numpy"] == np.__version__ and report["threads"] >= 1
    assert ("not built" in cli("info").out) == (not report["available_kernels"])


def test_info_says_when_the_kernel_was_not_built(cli, monkeypatch):
    monkeypatch.setattr(cpu, "available", lambda: ())
    monkeypatch.setattr(cpu, "kernel_name", lambda: "array")
    assert "the native kernel was not built" in cli("info").out


def test_info_names_the_extra_of_a_missing_package(cli, monkeypatch):
    monkeypatch.setitem(_extras.EXTRAS, "posenc_absent", "plot")
    assert "not installed (the extra posenc[plot])" in cli("info").out
    assert json.loads(cli("info", "--json").out)["packages"]["posenc_absent"] is None


def test_version(cli):
    assert cli("--version").out == f"posenc {posenc.__version__}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_help(cli, name):
    done = cli(name, "-h")
    assert done.code == 0 and f"posenc {name}" in done.out
    assert "<bool>" not in done.out


def test_no_arguments_list_the_commands(cli):
    done = cli()
    assert done.code == 0 and all(f" {name} " in done.out for name in COMMANDS)


def test_an_unknown_command_is_one_line(cli):
    done = cli("tabel", 4, 8)
    assert (done.code, done.err.count("\n")) == (2, 1) and "'tabel'" in done.err
