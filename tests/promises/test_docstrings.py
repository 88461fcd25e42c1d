"""`help` is enough to use any public call: it names each argument and the result."""

import inspect
import re

import pytest

import posenc


def public_calls():
    for package in ("torch", "transformers", "matplotlib"):
        pytest.importorskip(package)
    lazy = posenc.torch, posenc.hf, posenc.figures, posenc.testing
    for module in (posenc, posenc.presets, posenc.scaling, *lazy):
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.ismodule(value) or value is posenc.PosencError:
                continue
            yield name, value
            for member, method in vars(value).items() if inspect.isclass(value) else ():
                is_public = member == "__call__" or not member.startswith("_")
                if is_public and inspect.isfunction(method) and member != "extra_repr":
                    yield f"{name}.{member}", method


def undocumented(call):
    text, signature = inspect.getdoc(call) or "", inspect.signature(call)
    entries = re.findall(r"^    ([\w*, ]+):", text.partition("Args:\n")[2], re.MULTILINE)
    missing = signature.parameters.keys() - {"self", *re.findall(r"\w+", " ".join(entries))}
    has_result = not inspect.isclass(call) and signature.return_annotation not in (None, "None")
    return sorted(missing) + ["Returns"] * (has_result and "Returns:\n" not in text)


def test_every_public_call_documents_its_arguments_and_result():
    calls = dict(public_calls())
    assert {"RoPE", "RoPE.__call__", "PositionalEncoding.forward", "identify"} <= calls.keys()
    assert {name: gaps for name, call in calls.items() if (gaps := undocumented(call))} == {}
