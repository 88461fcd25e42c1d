"""Reading a config's keys as typed values, and recording which keys were used."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.checkpoints.configs.families import Family
from posenc.checkpoints.configs.record import Record
from posenc.checkpoints.configs.values import as_integer, as_number, is_null, loose, show
from posenc.checkpoints.model import Topic

# The names that each size may have in a config, unless the family lists its own.
_ALIASES = {
    "hidden_size": ("hidden_size", "d_model", "n_embd", "n_embed", "emb_dim", "embed_dim", "dim"),
    "num_attention_heads": ("num_attention_heads", "n_head", "n_heads", "num_heads"),
    "num_hidden_layers": ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "depth"),
    "max_position_embeddings": ("max_position_embeddings", "n_positions", "max_seq_len"),
}
# Other libraries' names for two settings. posenc follows them, although transformers does not.
_FOREIGN = {
    "rope_theta": (
        *("rotary_emb_base", "rotary_embedding_base", "rope_embedding_base", "rope_base"),
        *("rope_freq_base", "rope_freq_constant", "rotary_base"),
    ),
    "partial_rotary_factor": ("rotary_pct", "rope_pct", "rotary_emb_fraction", "rotary_percent"),
}

Scope = tuple[str, Mapping[Any, Any]]


@dataclass(frozen=True)
class Settings:
    """A view of a config that looks a key up in each scope in turn, then in the family's defaults.

    A scope is a dict, together with its dotted path in the config. A null value counts as absent.
    Reading a value marks its key as used in `record`; `has` and `is_null` do not.
    """

    scopes: Sequence[Scope]
    family: Family
    record: Record

    def of(self, family: Family) -> "Settings":
        """The same config, read by the rules of another family."""
        return replace(self, family=family)

    def note(self, text: str) -> None:
        self.record.notes[text] = False

    def note_default(self, text: str) -> None:
        self.record.defaults.setdefault(self.family.name, {})[text] = None

    def note_trait(self, text: str, note: str | None = None) -> None:
        """Note a use of positions besides the scheme, which `diff` counts as a difference."""
        self.note(note or f"{self.family.name} {text}")
        self.record.traits.add((self.record.in_tower, text))

    def mark_unverified(self, text: str) -> None:
        """Record a reason why the result is not verified."""
        self.record.assumptions[text] = None

    def assume(self, topic: Topic, text: str) -> None:
        """Note a guess."""
        self.record.notes[f"assumed: {text}"] = True
        self.mark_unverified(text)
        if not self.record.in_tower:
            self.record.assumed.add(topic)

    def note_not_understood(self, text: str) -> None:
        """Note a use of positions that no scheme describes."""
        self.record.notes[f"not understood: {text}"] = True
        self.mark_unverified(f"not understood: {text}")

    def note_ignored_key(self, path: str, instead: str) -> None:
        """Note a key that only posenc follows. `instead` says what transformers does."""
        self.assume(
            "value",
            f"{path} is followed, as in the code that it was written for, but transformers "
            f"disagrees: it ignores that key and {instead}",
        )

    def check_dropped(self, key: str, default: Any) -> None:
        """Add a note if the config changes `key` under a name that transformers ignores."""
        path, value = self.stated(key) or ("", default)
        name = path.rpartition(".")[2]
        foreign = key not in self.family.keys and name in _FOREIGN.get(key, ())
        default = self.family.defaults.get(key, default)
        if (foreign or name in self.family.dropped) and loose(value) != loose(default):
            self.note_ignored_key(f"{path} = {show(value)}", f"uses {show(default)}")

    def stated(self, key: str) -> tuple[str, Any] | None:
        """Return the path and the value of `key`, ignoring defaults, and mark it as used."""
        found = next(self._occurrences(key), None)
        if found:
            self.mark_used(key, found[1])
        return found

    def has(self, key: str) -> bool:
        return next(self._occurrences(key), None) is not None

    def is_null(self, key: str) -> bool:
        """Whether the config holds `key` and gives it no value."""
        return not self.has(key) and any(key in scope for _, scope in self.scopes)

    def mark_used(self, key: str, value: Any) -> None:
        """Mark each occurrence of `key` as used if it has this value. The others stay unused."""
        for path, other in (*self._occurrences(key), *self._occurrences(key, exact=True)):
            if other is value or loose(other) == loose(value):
                self.record.used.add(path)

    def number(self, key: str) -> float | None:
        found = self.get(key)
        return found and as_number(*found)

    def integer(self, key: str, low: int = 1, high: int = _checks.MAX_POSITION) -> int | None:
        found = self.get(key)
        if found and key == "max_position_embeddings" and loose(found[1]) in (0, -1):
            return None  # Configs write 0 or -1 for "no length".
        return found and as_integer(*found, low, high)

    def need(self, key: str, high: int = _checks.MAX_POSITION) -> int:
        """Read a positive integer that must be present."""
        value = self.integer(key, high=high)
        if value is None:
            raise self.missing(key)
        return value

    def flag(self, key: str) -> bool | None:
        found = self.get(key)
        if found is None:
            return None
        path, value = found
        word = str(loose(value)).lower()
        if word not in ("true", "false", "1.0", "0.0"):
            raise InvalidValueError(f"{path} must be true or false, got {_checks.show(value)}")
        return word in ("true", "1.0")

    def word(self, key: str) -> str | None:
        """Read a name, a number or a boolean as lowercase text."""
        found = self.get(key)
        if found and not isinstance(found[1], (str, int, float)):
            raise InvalidValueError(f"{found[0]} must be a name, got {_checks.show(found[1])}")
        return found and str(found[1]).strip().lower()

    def items(self, key: str) -> list[tuple[str, Any]] | None:
        """The path and the value of each entry of a list."""
        found = self.get(key)
        if found is None:
            return None
        path, values = found
        if not isinstance(values, (list, tuple)):
            raise InvalidValueError(f"{path} must be a list, got {_checks.show(values)}")
        return [(f"{path}[{i}]", value) for i, value in enumerate(values)]

    def numbers(self, key: str) -> list[float] | None:
        items = self.items(key)
        return None if items is None else [as_number(*item) for item in items]

    def scope(self, key: str) -> Scope | None:
        found = self.stated(key)
        if found and not isinstance(found[1], Mapping):
            raise InvalidValueError(f"{found[0]} must be an object, got {_checks.show(found[1])}")
        return found and (f"{found[0]}.", found[1])

    def spelling(self, key: str) -> str:
        """This family's name for `key`."""
        return next(iter(self._names(key)), key)

    def missing(self, key: str) -> InvalidValueError:
        prefix = self.scopes[0][0] if self.scopes else ""
        return InvalidValueError(f"{prefix}{self.spelling(key)} is missing; add it")

    def get(self, key: str) -> tuple[str, Any] | None:
        """Like `stated`, but fall back on the family's default."""
        found = self.stated(key)
        if found or key not in self.family.defaults:
            return found
        value, names = self.family.defaults[key], self._names(key)
        if names and (key, value) != ("partial_rotary_factor", 1):
            self.note_default(f"{names[0]} = {show(value)}")
            self.record.default_values[f"{self.scopes[-1][0] if self.scopes else ''}{names[0]}"] = (
                value
            )
        return key, value

    def _names(self, key: str) -> Sequence[str]:
        names = self.family.keys.get(key, _ALIASES.get(key, (key, *_FOREIGN.get(key, ()))))
        return (names,) if isinstance(names, str) else names

    def _occurrences(self, key: str, *, exact: bool = False) -> Iterator[tuple[str, Any]]:
        for prefix, scope in self.scopes:
            for name in (key,) if exact else self._names(key):
                value: Any = scope
                for step in (name,) if name in scope else name.split("."):
                    value = value.get(step) if isinstance(value, Mapping) else None
                if not is_null(value):
                    yield prefix + name, value
