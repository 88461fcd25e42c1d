"""Looks up figures by name and chooses their files, for `posenc plot`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from posenc import _checks, figures
from posenc._errors import InvalidValueError, PosencError
from posenc.figures import saving
from posenc.figures.style import LANGUAGES

# In the order in which a lesson would show them.
_NAMES = (
    *("concept", "word-order", "heatmap", "waves", "binary", "vectors", "clocks", "rotation"),
    *("similarity", "addition", "extrapolation", "spectrum", "bias", "precision"),
)
FIGURES: dict[str, Callable[..., Figure]] = {
    name: getattr(figures, name.replace("-", "_")) for name in _NAMES
}


def destinations(name: str, output: str | None, suffix: str | None, lang: str) -> dict[str, Path]:
    """Map each figure that `name` selects to its file, and check that the files can be written."""
    name = _checks.choice("the figure", name.replace("_", "-"), [*FIGURES, "all"])
    _checks.choice("--lang", lang, LANGUAGES)
    if suffix is not None:
        _checks.choice("--format", suffix, saving.FORMATS)
    target = Path(output or ".").expanduser()
    if target.is_dir():
        ending = "." + f"{lang}." * (lang != "en") + (suffix or "png")
        paths = {each: target / (each + ending) for each in (FIGURES if name == "all" else [name])}
    elif name == "all" or not target.suffix or str(output).endswith(("/", "\\")):
        problem = "is not a folder" if target.exists() else "does not exist; create it first"
        otherwise = "" if name == "all" else ", or name a file that ends in .png, .svg or .pdf"
        raise InvalidValueError(f"cannot write into the folder {output}: it {problem}{otherwise}")
    else:
        paths = {name: target}
    for path in paths.values():
        if saving.check_path(path) != suffix and suffix is not None:
            raise InvalidValueError(f"--format {suffix} contradicts the name {path}; drop one")
    return paths


def draw(names: list[str], options: dict[str, Any]) -> dict[str, Figure]:
    """Draw the named figures, passing each one only the options that it takes."""
    takes = {name: list(inspect.signature(FIGURES[name]).parameters) for name in names}
    if "source" in options and "spectrum" not in names:
        raise InvalidValueError(
            f"only spectrum takes a source, and {names[0]} got {_checks.show(options['source'])}; "
            "to name the file to write, put -o before it"
        )
    for option in options:
        if not any(option in accepted for accepted in takes.values()):
            flags = ", ".join(_flag(each) for each in takes[names[0]] if each != "source")
            raise InvalidValueError(f"{names[0]} does not take {_flag(option)}; it takes {flags}")
    if len(names) > 1 and "source" in options:
        # The source sets the spectrum's sizes, so the flags are meant for the other figures.
        takes["spectrum"] = ["source", "tensor", "lang"]
    drawn = {}
    for name in names:
        try:
            drawn[name] = FIGURES[name](**{k: v for k, v in options.items() if k in takes[name]})
        except PosencError as error:
            raise InvalidValueError(f"cannot draw {name}: {error}") from error
    return drawn


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")
