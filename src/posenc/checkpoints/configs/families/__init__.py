"""The defaults and rules of each model family, which a config omits. See templates.toml."""

import dataclasses
import functools
import tomllib
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

from posenc.schemes.base import Layout

_SIZES = ("hidden_size", "num_attention_heads", "num_hidden_layers", "max_position_embeddings")
_MERGED = ("defaults", "keys", "layer_types", "stacks", "schemes", "mechanisms")

Entry = Mapping[str, Any]
# A sentence that always holds, or for each of several, true or the formula that says if it does.
Conditional = str | Mapping[str, str | bool] | None


@dataclass(frozen=True)
class Family:
    """One row of a table. The comment at the top of templates.toml explains each field."""

    name: str = ""
    kind: str = "rope"
    switch: Mapping[str, Any] | None = None
    note: str | None = None
    trait: Conditional = None
    unsupported: Conditional = None
    tested: bool = True
    key_patterns: Sequence[str] = ()
    dropped: Sequence[str] = ()
    flat: bool = False
    part_defaults: bool = False
    defaults: Entry = field(default_factory=dict)
    keys: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    reads: Sequence[str] = ()
    inert: Sequence[str] = ()
    parts: Mapping[str, str] = field(default_factory=dict)
    main: str | None = None
    stacks: Mapping[str, Entry] = field(default_factory=dict)
    pattern: Entry = field(default_factory=dict)
    layer_types: Mapping[str, Entry] = field(default_factory=dict)

    schemes: Mapping[str, str] = field(default_factory=dict)
    mechanisms: Mapping[str, str | bool] = field(default_factory=dict)
    layers: str = "0"
    length: str = "None"

    layout: Layout = "half"
    rope: Entry | bool = True
    rope_types: Mapping[str, str] = field(default_factory=dict)
    scaled: bool = True
    label: str | None = None
    axes: str | None = None
    coordinates: Sequence[int] | None = None

    preset: str = "transformer"
    offset: int | str = 0
    extra_rows: int = 0
    bidirectional: bool = True

    refusal: str | None = None
    by_type: bool = False
    window: str | None = None
    needs_head_dim: bool = False
    needs_version_5: bool = False
    more_tables: Sequence[str] = ()
    multiple: str | None = None
    trained_lengths: Mapping[str, int] = field(default_factory=dict)

    def uses(self, key: str) -> bool:
        """Whether this family's code looks at a key that most families' code does not."""
        return key in self.reads or key in self.defaults

    def for_layer(self, layer_type: str) -> "Family":
        entry = self.layer_types.get(layer_type, self.layer_types.get("*"))
        return self.changed(entry) if entry else self

    def changed(self, entry: Entry) -> "Family":
        """Return a copy with the fields of `entry`. Tables and lists of keys are merged."""
        family, changes = self, dict(entry)
        if "like" in changes:
            family = family.changed(_table()["templates"][changes.pop("like")])
        sizes = {key: n for key, n in zip(_SIZES, changes.pop("sizes", ()), strict=False) if n}
        changes["defaults"] = sizes | changes.get("defaults", {})
        for name in _MERGED:
            changes[name] = {**getattr(family, name), **changes.get(name, {})}
        for name in ("reads", "dropped", "inert"):
            changes[name] = (*getattr(family, name), *changes.get(name, ()))
        return dataclasses.replace(family, **changes)


def find(name: str | None, section: str = "families", base: Family | None = None) -> Family | None:
    """Look up a model_type, or an architecture if `section` is "gguf". Return None if unknown.

    Fields that the family's row omits are taken from `base`.
    """
    entry = _table()[section].get(name)
    if isinstance(entry, str):
        return find(entry, section, base)
    if name is None or entry is None:
        return None
    return dataclasses.replace(base or Family(), name=name).changed(entry)


def canonical_name(name: str) -> str:
    """The table's spelling of a model_type, ignoring letter case and full-width characters."""
    name, known = unicodedata.normalize("NFKC", name).strip(), names()
    alike = (one for one in known if one.casefold() == name.casefold())
    return name if name in known else next(alike, name)


def names(section: str = "families") -> list[str]:
    return list(_table()[section])


def describe_mechanism(name: str) -> str:
    """What a model with this mechanism does, as a sentence that follows the model's name."""
    return str(_table()["mechanisms"][name])


@functools.cache
def with_key_patterns() -> tuple[Family, ...]:
    """The families that are recognised by a config's keys, in the order in which they are tried."""
    marked = (name for name, row in _table()["families"].items() if "key_patterns" in row)
    return tuple(filter(None, map(find, marked)))


@functools.cache
def _table() -> dict[str, Any]:
    files = sorted(resources.files(__name__).iterdir(), key=lambda file: file.name)
    files.append(resources.files("posenc.checkpoints").joinpath("gguf/architectures.toml"))
    table: dict[str, Any] = {}
    for file in (file for file in files if file.name.endswith(".toml")):
        for section, rows in tomllib.loads(file.read_text("utf-8")).items():
            table.setdefault(section, {}).update(rows)
    return table
