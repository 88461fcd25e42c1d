"""How one model encodes positions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from posenc._errors import InvalidValueError
from posenc.schemes.alibi import ALiBi
from posenc.schemes.learned import Learned
from posenc.schemes.rope import RoPE
from posenc.schemes.sinusoidal import Sinusoidal
from posenc.schemes.t5 import T5Buckets

AnyScheme = RoPE | Sinusoidal | Learned | ALiBi | T5Buckets

# The name of a model's scheme where its layers need no telling apart.
MAIN = "main"

# What a guess is about: the whole family, where the text model's keys stand, which length the
# stated one is, or another value.
Topic = Literal["family", "section", "length", "value"]

_MOST_LISTED = 20


@dataclass(frozen=True)
class ModelPositions:
    """The result of `read_config`.

    Attributes:
        model_type: The family that the source names, if any.
        schemes: Each scheme by name: "main", a layer type such as "sliding_attention", or a part
            such as "encoder" or "vision". Empty where the model has no positions, or where they
            are not understood.
        layers: For each layer of the text model, an encoder's first, the name of its scheme or
            None. A table that is added to the input counts for every layer.
        trained_length: The length before any scaling, where the source gives one.
        extended_length: The length that a scaling reaches; None without one.
        notes: Sentences for a person to read. A program should use the other attributes.
        understood: False where posenc cannot describe the text model; `assumptions` says why.
        verified: True where the family's rule is tested against the model's own code, nothing was
            assumed, and every key about position was used.
        assumptions: One sentence for each guess, and for each part that is not understood.
        unused_keys: The dotted path of each key that seems to be about position and was not used.
        softmax_factor: What the text model multiplies its softmax scale by for the sake of
            position, as DeepSeek does under YaRN.
    """

    # Pickles from earlier releases lack the later fields, so each of those has a plain default.
    model_type: str | None
    schemes: Mapping[str, AnyScheme]
    layers: tuple[str | None, ...] = ()
    trained_length: int | None = None
    extended_length: int | None = None
    notes: tuple[str, ...] = ()
    understood: bool = True
    # The names that belong to other parts, such as a vision tower, and each name's trained length.
    _others: frozenset[str] = field(default=frozenset(), repr=False)
    _lengths: Mapping[str, int | None] = field(default_factory=dict, repr=False)
    verified: bool = False
    assumptions: tuple[str, ...] = ()
    unused_keys: tuple[str, ...] = ()
    softmax_factor: float = 1.0
    # The notes that repeat no assumption.
    _remarks: tuple[str, ...] = field(default=(), repr=False)
    # Why the text model is not understood.
    _obstacle: str = field(default="", repr=False)
    # What was guessed about the text model.
    _assumed: frozenset[Topic] = field(default=frozenset(), repr=False)
    # What the model does beyond its schemes, and whether it is a tower that does so.
    _traits: frozenset[tuple[bool, str]] = field(default=frozenset(), repr=False)
    # The path and the JSON value of each key that may bear on position.
    _keys: frozenset[tuple[str, str]] = field(default=frozenset(), repr=False, compare=False)

    def _doubts(self) -> tuple[str, ...]:
        """A sentence for each thing that keeps the reading from being verified."""
        if not self.unused_keys:
            return self.assumptions
        keys = first_few([key[:200] for key in self.unused_keys])
        return *self.assumptions, f"posenc did not use {keys}, which the model's code may read"

    def _own(self) -> dict[str, AnyScheme]:
        """The text model's schemes, without those of other parts."""
        return {name: scheme for name, scheme in self.schemes.items() if name not in self._others}

    def only(self) -> AnyScheme:
        """The text model's one scheme. None, or several, is an error that lists them."""
        own = self._own()
        if self.understood and len(set(own.values())) == 1:
            return next(iter(own.values()))
        model = f"this {self.model_type} model" if self.model_type else "this model"
        if not self.understood:
            reason = self._obstacle or "; ".join(self.notes)
            raise InvalidValueError(f"the positions of {model} are not understood: {reason}")
        if not self.schemes:
            raise InvalidValueError(f"{model} has no positional encoding, so it has no scheme")
        listed = "; ".join(f"{name!r}: {s}" for name, s in (own or self.schemes).items())
        count = f"{len(own)} schemes" if own else "no scheme in a text model, only in other parts"
        raise InvalidValueError(f"{model} has {count} ({listed}); choose one from .schemes")


def first_few(items: list[str]) -> str:
    """Items for a note, with a count of those past the first few."""
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f", and {more:,} more" if more > 0 else "")
