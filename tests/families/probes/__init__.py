"""How to run the position code of each peer, with a file for each table of families.

A place is named "Class" for a class's code, and "Class.attribute" for a tensor or a layer in it.
Every pattern here must match a whole name.
"""

import functools
import importlib
import pkgutil
import re
from collections import namedtuple

Probe = namedtuple("Probe", "classes covers run")

_PROBES, _TABLES, _UNRELATED = [], [], []

# By model type: what its default config needs in order to build, the name of its most complete
# class (or a function from its config to its model), and, for a part with no class, the type of
# the whole and the part's key.
SETTINGS, CLASSES, WHOLES = {}, {}, {}
# By model type: changes that the sweep would not think of. Each must build and be verified.
VARIANTS = {}


@functools.cache
def load():
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")


def probe(classes, covers=""):
    """Register a generator of the observations that a module of these classes gives.

    The module is on the meta device; `blueprint.real` makes one that runs. The probe explains the
    class's code, and the tensors and layers inside it whose path begins as `covers` says.
    """

    def register(run):
        _PROBES.append(Probe(classes, covers, run))
        return run

    return register


def tables(*places):
    """Declare places to be learned tables, with a row for each position."""
    _TABLES.extend(places)


def unrelated(reason, *places):
    """Declare that places have nothing to do with position. `reason` says what they are."""
    _UNRELATED.extend(places)


@functools.cache
def find(name):
    found = [probe for probe in _PROBES if re.fullmatch(probe.classes, name)]
    assert len(found) < 2, f"{name} has several probes"
    return next(iter(found), None)


@functools.cache
def is_table(place):
    return any(re.fullmatch(pattern, place) for pattern in _TABLES)


@functools.cache
def is_unrelated(place):
    return any(re.fullmatch(pattern, place) for pattern in _UNRELATED)
