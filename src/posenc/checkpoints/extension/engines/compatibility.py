"""Adapting an extension to the engines that the user names, and advising on those that differ."""

import contextlib
import copy
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from posenc import _checks
from posenc._errors import InvalidValueError, PosencError
from posenc.checkpoints.extension.engines import llama_cpp, vllm
from posenc.checkpoints.extension.engines.differences import (
    Differences,
    EngineVerdict,
    compare,
    layers_of,
)
from posenc.checkpoints.extension.engines.rules import load_rules, model_name
from posenc.checkpoints.extension.plan import Extension
from posenc.checkpoints.extension.rotary import is_rope
from posenc.checkpoints.extension.section import text_section
from posenc.checkpoints.read import read_config

TRANSFORMERS = "transformers"
# The config is adapted to llama.cpp first. vLLM can then be given its length in a key that
# llama.cpp ignores.
_ENGINE_MODULES = {"llama.cpp": llama_cpp, "vllm": vllm}
ENGINES = (TRANSFORMERS, "vllm", "llama.cpp")
# The release of transformers against which posenc's reading of configs is tested.
_TRANSFORMERS_VERSION = "5.27.1"
_METHODS = ("yarn", "linear")

# Plans the same extension again, given another `method` or another `source`.
Replan = Callable[..., Extension]


@dataclass(frozen=True)
class Remedy:
    """One way to make the engines run the model as intended.

    Attributes:
        method: The `--method` to give, or None to keep the present one.
        engines: The engines to name with `--for`.
        flags: The launch flags for each of the other engines.
        unset: The keys to set to null in the source's config first.
    """

    method: str | None
    engines: tuple[str, ...]
    flags: dict[str, tuple[str, ...]]
    unset: tuple[str, ...] = ()


@dataclass(frozen=True)
class EngineReport:
    """What the user is told about one engine. `agrees` is None if posenc has no rule for it."""

    version: str
    agrees: bool | None
    differences: Differences = field(default_factory=dict)
    remedies: tuple[Remedy, ...] = ()
    message: str = ""


def adapt_to_engines(
    extension: Extension, named: Sequence[str], replan: Replan
) -> tuple[Extension, dict[str, EngineReport]]:
    """Return the extension adapted to the `named` engines, and a report on every engine.

    It is an error if a named engine would still differ. The result always suits transformers,
    because its reading of the config defines what is intended.
    """
    named = [_checks.choice("--for", name.strip().lower(), ENGINES) for name in named]
    wanted = [name for name in _ENGINE_MODULES if name in named]
    written, agreeing = _adapted(extension, wanted)
    if failing := [name for name in wanted if name not in agreeing]:
        causes = ", and ".join(_describe_differences(written, name) for name in failing)
        remedies = _remedies(extension, wanted, replan)
        way = (
            f"posenc knows no method or launch flag that helps, so leave out {_for_flags(failing)}"
        )
        raise InvalidValueError(
            f"cannot extend {extension.name} for {' and '.join(failing)}: {causes}; "
            f"{_advice(extension, remedies, wanted) or way}"
        )
    reports = {TRANSFORMERS: _transformers_report(written)}
    for name in ENGINES[1:]:
        verdict = _judge(name, written)
        if verdict is None:
            reports[name] = EngineReport(
                _version(name), None, message=_describe_differences(written, name)
            )
        elif not verdict.differences:
            reports[name] = EngineReport(_version(name), True)
        else:
            remedies = _remedies(
                extension, [n for n in _ENGINE_MODULES if n in (*wanted, name)], replan
            )
            parts = (_describe_differences(written, name), _advice(extension, remedies, wanted))
            message = "; ".join(filter(None, parts))
            reports[name] = EngineReport(
                _version(name), False, verdict.differences, remedies, message
            )
    return written, reports


def _judge(name: str, extension: Extension) -> EngineVerdict | None:
    """Return an engine's verdict, or None if posenc has no rule that describes this model."""
    if _is_guessed(extension):
        return None
    try:
        verdict: EngineVerdict | None = _ENGINE_MODULES[name].judge(extension)
    except PosencError:
        return None
    return verdict


def _is_guessed(extension: Extension) -> bool:
    """Whether the intended frequencies themselves rest on a guess."""
    return bool(extension.after._assumed - {"length"})


def _transformers_report(extension: Extension) -> EngineReport:
    family = text_section(extension.config).family
    if family.name and family.tested and not _is_guessed(extension):
        return EngineReport(_TRANSFORMERS_VERSION, True)
    message = _no_rule(extension, TRANSFORMERS, _TRANSFORMERS_VERSION)
    return EngineReport(_TRANSFORMERS_VERSION, None, message=message)


def _adapted(extension: Extension, names: Sequence[str]) -> tuple[Extension, list[str]]:
    """Return the extension with the keys that these engines need, and the engines that agree."""
    agreeing: list[str] = []
    for name in names:
        for candidate in _candidates(extension, name):
            verdicts = (_judge(other, candidate) for other in (name, *agreeing))
            if all(verdict and not verdict.differences for verdict in verdicts):
                extension = candidate
                agreeing.append(name)
                break
    return extension, agreeing


def _candidates(extension: Extension, name: str) -> Iterator[Extension]:
    """Yield the extension, then each variant for this engine that transformers reads the same."""
    yield extension
    if _judge(name, extension) is None:
        return
    for config in _ENGINE_MODULES[name].rewrites(extension):
        after = read_config(config)
        new_length = after.extended_length or after.trained_length or 0
        same = not compare(extension, layers_of(after), after.softmax_factor)
        if same and new_length >= extension.length:
            old, new = text_section(extension.config).values, text_section(config).values
            keys = [
                key for key, value in new.items() if type(value) is int and value != old.get(key)
            ]
            note = f"{name} works out its length from {' and '.join(keys) or 'the factor'}"
            notes = (*extension.notes, f"{note}, set so that it serves {extension.length:,} tokens")
            yield replace(extension, config=config, after=after, notes=notes)


def _remedies(extension: Extension, names: Sequence[str], replan: Replan) -> tuple[Remedy, ...]:
    """Return the first remedy for all these engines, and the first that needs no launch flags."""
    found: list[Remedy] = []
    for planned, method, unset in _alternatives(extension, replan):
        written, agreeing = _adapted(planned, names)
        verdicts = {name: _judge(name, written) for name in names if name not in agreeing}
        flags = {name: verdict.flags if verdict else () for name, verdict in verdicts.items()}
        if not flags:
            return *found, Remedy(method, tuple(agreeing), {}, unset)
        if all(flags.values()) and not found:
            found.append(Remedy(method, tuple(agreeing), flags, unset))
    return tuple(found)


def _alternatives(
    extension: Extension, replan: Replan
) -> Iterator[tuple[Extension, str | None, tuple[str, ...]]]:
    """Yield the extension and its alternatives, each with its method and the keys it unsets."""
    yield extension, None, ()
    for method in _METHODS:
        with contextlib.suppress(PosencError):
            yield replan(method=method), method, ()
    # A model without a window gets a scaling, which an engine that ignores the window needs.
    source = copy.deepcopy(extension.old_config)
    section = text_section(source)
    if window := section.family.window:
        section.values[window] = None
        with contextlib.suppress(PosencError):
            yield replan(source=source), None, (window,)


def _describe_differences(extension: Extension, name: str) -> str:
    verdict = _judge(name, extension)
    if verdict is None:
        return _no_rule(extension, name, _version(name))
    return f"{name} {_version(name)} would {' and '.join(verdict.differences.values())}"


def _no_rule(extension: Extension, name: str, version: str) -> str:
    return f"posenc cannot tell how {name} {version} runs {model_name(extension.config)}"


def _advice(extension: Extension, remedies: Sequence[Remedy], given: Sequence[str]) -> str:
    """Describe the remedies as changes to a command line that names the `given` engines."""
    scaled = any(is_rope(rope) and rope.scaling for rope in layers_of(extension.before))
    ways = []
    for remedy in remedies:
        options = [f"--method {remedy.method}"] if remedy.method else []
        options += [f"--for {name}" for name in remedy.engines if name not in given]
        steps = [f"give {' '.join(options)}"] if options else []
        if remedy.method and scaled:
            steps[0] += " (which replaces the scaling that the model has)"
        steps[:0] = [f"set {key} to null in the source's config" for key in remedy.unset]
        if dropped := [name for name in given if name not in remedy.engines]:
            steps.append(f"leave out {_for_flags(dropped)}")
        steps += [f"start {name} with {shlex.join(flags)}" for name, flags in remedy.flags.items()]
        ways.append(" and ".join(filter(None, [", ".join(steps[:-1]), steps[-1]])))
    return ", or ".join(reversed(ways))


def _for_flags(names: Sequence[str]) -> str:
    return " ".join(f"--for {name}" for name in names)


def _version(name: str) -> str:
    return str(load_rules(_ENGINE_MODULES[name].RULES_FILE)["version"])
