"""The lower bounds that pyproject.toml declares, for the steps that run the tests on them.

bounds.py python        The oldest Python, such as 3.11.
bounds.py pins [all]    Each required package at its bound; with `all`, the extras' too.
bounds.py check FILE    Fail unless the pins in FILE are what this Python has installed.
"""

import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]


def pin(requirement):
    bound = re.fullmatch(r"([\w\[\]-]+)>=([\d.]+)(,<[\d.]+)?(;.*)?", requirement)
    if bound is None:
        sys.exit(f"cannot find the lower bound in {requirement!r}; write it as NAME>=VERSION")
    return f"{bound[1]}=={bound[2]}{bound[4] or ''}"


def check(pins):
    # Imported here because only the environment under test is sure to have it.
    from packaging.requirements import Requirement

    for requirement in map(Requirement, pins):
        if requirement.marker and not requirement.marker.evaluate():
            continue
        installed = metadata.version(requirement.name)
        if installed not in requirement.specifier:
            sys.exit(f"wanted {requirement}, but {installed} is installed")
        print(requirement.name, installed)


match sys.argv[1:]:
    case ["python"]:
        print(PROJECT["requires-python"].removeprefix(">="))
    case ["pins"]:
        print(*map(pin, PROJECT["dependencies"]), sep="\n")
    case ["pins", "all"]:
        groups = [PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()]
        others = [each for group in groups for each in group if not each.startswith("posenc[")]
        print(*map(pin, others), sep="\n")
    case ["check", file]:
        check(Path(file).read_text().splitlines())
    case _:
        sys.exit(__doc__)
