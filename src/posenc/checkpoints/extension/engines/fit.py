"""An extension that the named engines all obey, and what to do about an engine that does not."""

import contextlib
import copy
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from posenc import _checks
from posenc._errors import InvalidValueError, PosencError
from posenc.checkpoints.configs.read import read_config
from posenc.checkpoints.extension.engines import llama_cpp, vllm
from posenc.checkpoints.extension.engines.differences import (
    Differences,
    Verdict,
    compare,
    layers_of,
)
from posenc.checkpoints.extension.engines.rules import model_name, table
from posenc.checkpoints.extension.plan import Extension
from posenc.checkpoints.extension.section import text_section
from posenc.schemes.rope import RoPE

TRANSFORMERS = "transformers"
# llama.cpp comes first, because vLLM can be told a length by a key that llama.cpp does not read.
_OTHERS = {"llama.cpp": llama_cpp, "vllm": vllm}
ENGINES = (TRANSFORMERS, "vllm", "llama.cpp")
# The release whose reading of a config the tests hold posenc's to.
_TRANSFORMERS_VERSION = "5.27.1"
_METHODS = ("yarn", "linear")

# Plans the same extension again, given another `method` or another `source`.
Replan = Callable[..., Extension]


@dataclass(frozen=True)
class Remedy:
    """Options of `posenc extend`, and launch flags by engine, that together give what is intended.

    `method` is None where it stays as it was. `unset` are keys of the source to set to null first.
    """

    method: str | None
    engines: tuple[str, ...]
    flags: dict[str, tuple[str, ...]]
    unset: tuple[str, ...] = ()


@dataclass(frozen=True)
class Report:
    """What an engine makes of the config. `agrees` is None where posenc has no rule for it."""

    version: str
    agrees: bool | None
    differences: Differences = field(default_factory=dict)
    remedies: tuple[Remedy, ...] = ()
    message: str = ""


def fit_engines(
    extension: Extension, named: Sequence[str], replan: Replan
) -> tuple[Extension, dict[str, Report]]:
    """The extension as the `named` engines need it written, and a report on every engine.

    A named engine that would not obey is an error. transformers is always served, because a
    config means what it means there.
    """
    named = [_checks.choice("--for", name.strip().lower(), ENGINES) for name in named]
    wanted = [name for name in _OTHERS if name in named]
    written, obeying = _rewritten(extension, wanted)
    if failing := [name for name in wanted if name not in obeying]:
        causes = ", and ".join(_finding(written, name) for name in failing)
        remedies = _remedies(extension, wanted, replan)
        way = f"posenc knows no method or launch flag that helps, so leave out {_for(failing)}"
        raise InvalidValueError(
            f"cannot extend {extension.name} for {' and '.join(failing)}: {causes}; "
            f"{_advice(extension, remedies, wanted) or way}"
        )
    reports = {TRANSFORMERS: _transformers_report(written)}
    for name in ENGINES[1:]:
        verdict = _judge(name, written)
        if verdict is None:
            reports[name] = Report(_version(name), None, message=_finding(written, name))
        elif not verdict.differences:
            reports[name] = Report(_version(name), True)
        else:
            remedies = _remedies(extension, [n for n in _OTHERS if n in (*wanted, name)], replan)
            parts = (_finding(written, name), _advice(extension, remedies, wanted))
            message = "; ".join(filter(None, parts))
            reports[name] = Report(_version(name), False, verdict.differences, remedies, message)
    return written, reports


def _judge(name: str, extension: Extension) -> Verdict | None:
    """None where posenc has no rule, or the model is not one that the rule can describe."""
    if _is_guessed(extension):
        return None
    try:
        verdict: Verdict | None = _OTHERS[name].judge(extension)
    except PosencError:
        return None
    return verdict


def _is_guessed(extension: Extension) -> bool:
    """Whether the intended frequencies themselves rest on a guess."""
    return bool(extension.after._assumed - {"length"})


def _transformers_report(extension: Extension) -> Report:
    family = text_section(extension.config).family
    if family.name and family.tested and not _is_guessed(extension):
        return Report(_TRANSFORMERS_VERSION, True)
    message = _no_rule(extension, TRANSFORMERS, _TRANSFORMERS_VERSION)
    return Report(_TRANSFORMERS_VERSION, None, message=message)


def _rewritten(extension: Extension, names: Sequence[str]) -> tuple[Extension, list[str]]:
    """The extension with the keys that these engines need, and those of them that then obey."""
    obeying: list[str] = []
    for name in names:
        for candidate in _candidates(extension, name):
            verdicts = (_judge(other, candidate) for other in (name, *obeying))
            if all(verdict and not verdict.differences for verdict in verdicts):
                extension = candidate
                obeying.append(name)
                break
    return extension, obeying


def _candidates(extension: Extension, name: str) -> Iterator[Extension]:
    """The extension, then each rewriting for one engine that transformers reads the same way."""
    yield extension
    if _judge(name, extension) is None:
        return
    for config in _OTHERS[name].rewrites(extension):
        after = read_config(config)
        reach = after.extended_length or after.trained_length or 0
        same = not compare(extension, layers_of(after), after.softmax_factor)
        if same and reach >= extension.length:
            old, new = text_section(extension.config).values, text_section(config).values
            keys = [
                key for key, value in new.items() if type(value) is int and value != old.get(key)
            ]
            note = f"{name} works out its length from {' and '.join(keys) or 'the factor'}"
            notes = (*extension.notes, f"{note}, set so that it serves {extension.length:,} tokens")
            yield replace(extension, config=config, after=after, notes=notes)


def _remedies(extension: Extension, names: Sequence[str], replan: Replan) -> tuple[Remedy, ...]:
    """Ways to have all these engines obey: the first found, and the first without launch flags."""
    found: list[Remedy] = []
    for planned, method, unset in _alternatives(extension, replan):
        written, obeying = _rewritten(planned, names)
        verdicts = {name: _judge(name, written) for name in names if name not in obeying}
        flags = {name: verdict.flags if verdict else () for name, verdict in verdicts.items()}
        if not flags:
            return *found, Remedy(method, tuple(obeying), {}, unset)
        if all(flags.values()) and not found:
            found.append(Remedy(method, tuple(obeying), flags, unset))
    return tuple(found)


def _alternatives(
    extension: Extension, replan: Replan
) -> Iterator[tuple[Extension, str | None, tuple[str, ...]]]:
    """The extension itself, then others, each with its method and the keys that it unsets."""
    yield extension, None, ()
    for method in _METHODS:
        with contextlib.suppress(PosencError):
            yield replan(method=method), method, ()
    # Without its window a model is scaled, which suits an engine that ignores the window.
    source = copy.deepcopy(extension.old_config)
    section = text_section(source)
    if window := section.family.window:
        section.values[window] = None
        with contextlib.suppress(PosencError):
            yield replan(source=source), None, (window,)


def _finding(extension: Extension, name: str) -> str:
    verdict = _judge(name, extension)
    if verdict is None:
        return _no_rule(extension, name, _version(name))
    return f"{name} {_version(name)} would {' and '.join(verdict.differences.values())}"


def _no_rule(extension: Extension, name: str, version: str) -> str:
    return f"posenc cannot tell how {name} {version} runs {model_name(extension.config)}"


def _advice(extension: Extension, remedies: Sequence[Remedy], given: Sequence[str]) -> str:
    """The remedies as changes to a command line that has `--for` with the `given` engines."""
    scaled = any(isinstance(rope, RoPE) and rope.scaling for rope in layers_of(extension.before))
    ways = []
    for remedy in remedies:
        options = [f"--method {remedy.method}"] if remedy.method else []
        options += [f"--for {name}" for name in remedy.engines if name not in given]
        steps = [f"give {' '.join(options)}"] if options else []
        if remedy.method and scaled:
            steps[0] += " (which replaces the scaling that the model has)"
        steps[:0] = [f"set {key} to null in the source's config" for key in remedy.unset]
        if dropped := [name for name in given if name not in remedy.engines]:
            steps.append(f"leave out {_for(dropped)}")
        steps += [f"start {name} with {shlex.join(flags)}" for name, flags in remedy.flags.items()]
        ways.append(" and ".join(filter(None, [", ".join(steps[:-1]), steps[-1]])))
    return ", or ".join(reversed(ways))


def _for(names: Sequence[str]) -> str:
    return " ".join(f"--for {name}" for name in names)


def _version(name: str) -> str:
    return str(table(_OTHERS[name].TABLE)["version"])
