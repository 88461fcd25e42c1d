"""Every public signature and flag, one to a line. To record additions:

python tests/promises/surface.py > tests/stored/surface.txt
"""

import dataclasses
import inspect

import typer

import posenc
from posenc.cli import build_app


def signature(function):
    found = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return found.replace(parameters=parameters, return_annotation=found.empty)


def members(name, kind):
    """A class's fields, properties and methods, but for those that torch gives it."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("posenc")]
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    for member in sorted({*(field.name for field in fields), *(m for b in ours for m in vars(b))}):
        if member == "__call__" or not member.startswith("_"):
            value = getattr(kind, member, None)
            yield f"{name}.{member}{signature(value) if inspect.isfunction(value) else ''}"


def library():
    lazy = posenc.torch, posenc.hf, posenc.figures, posenc.testing
    for module in (posenc, posenc.presets, posenc.scaling, *lazy):
        for short in module.__all__:
            name, value = f"{module.__name__}.{short}", getattr(module, short)
            if inspect.ismodule(value) or value is posenc.PosencError:
                yield name
                continue
            yield f"{name}{signature(value)}"
            if inspect.isclass(value):
                yield from members(name, value)
    yield from members("read_config(…)", type(posenc.read_config({"model_type": "llama"})))
    yield from members("identify(…)", type(posenc.identify(posenc.positional_encoding(64, 8))))
    yield from members("identify_rope(…)", type(posenc.identify_rope(posenc.RoPE(8), 8)))


def commands():
    app = typer.main.get_command(build_app())
    for name, command in {"": app, **app.commands}.items():
        for parameter in command.params:
            words = "/".join(parameter.opts + parameter.secondary_opts)
            default = "(required)" if parameter.required else f"= {parameter.default!r}"
            yield " ".join(filter(None, ["$ posenc", name, words, default]))


if __name__ == "__main__":
    print(*library(), *commands(), sep="\n")
