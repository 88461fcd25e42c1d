"""The schemes of anything that `inspect` reads, in one form for the figures and the explorer."""

import os
from typing import Any, NamedTuple

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.analysis.identify import identify
from posenc.checkpoints.configs.read import read_config
from posenc.checkpoints.model import ModelPositions
from posenc.checkpoints.source import resolve
from posenc.checkpoints.tables.read import find_tables, is_table_source
from posenc.schemes.base import Scheme
from posenc.schemes.rope import RoPE


class Source(NamedTuple):
    """A table that is not sinusoidal has None as its scheme. The rest is as in `read_config`."""

    name: str
    schemes: dict[str, Scheme | None]
    trained_length: int | None = None
    extended_length: int | None = None
    layers: tuple[str | None, ...] = ()
    notes: tuple[str, ...] = ()
    # The schemes whose lengths are not the text model's, such as a vision tower's.
    own_lengths: tuple[tuple[str, int | None], ...] = ()
    verified: bool = True
    understood: bool = True
    # Why the text model is not understood.
    obstacle: str = ""

    def lengths(self, name: str) -> tuple[int | None, int | None]:
        """The trained and the extended length of one scheme."""
        own = dict(self.own_lengths)
        return (own[name], None) if name in own else (self.trained_length, self.extended_length)


def read_source(source: Any, tensor: str | None = None) -> Source:
    """`source` is a scheme, a model or a table's file. `tensor` may name one table or scheme."""
    is_path = isinstance(source, (str, os.PathLike))
    if tensor is not None and not is_path:
        raise InvalidValueError("tensor names a table in a file, so source must be a path")
    if isinstance(source, Scheme):
        trained = getattr(getattr(source, "scaling", None), "original_length", None)
        return Source("", {"": source}, trained)
    name = _short(os.fsdecode(source)) if is_path else ""
    source = resolve(source) if is_path else source
    if is_path and _is_read_for_tables(source, tensor):
        tables = find_tables(source, tensor)
        return Source(name, {table.name: identify(table).scheme for table in tables})
    model = source if isinstance(source, ModelPositions) else read_config(source)
    own = tuple(
        (key, model._lengths.get(key))
        for key in model.schemes
        if key in model._others or model._lengths.get(key) not in (None, model.trained_length)
    )
    lengths = model.trained_length, model.extended_length
    name = name or model.model_type or ""
    whole = Source(
        name,
        dict(model.schemes),
        *lengths,
        model.layers,
        model.notes,
        own,
        verified=model.verified,
        understood=model.understood,
        obstacle=model._obstacle,
    )
    if tensor is None:
        return whole
    if tensor not in model.schemes:
        raise InvalidValueError(
            f"{name} has no scheme {_checks.show(tensor)}; it has {', '.join(model.schemes)[:200]}"
        )
    layers = tuple(layer if layer == tensor else None for layer in model.layers)
    return whole._replace(schemes={tensor: model.schemes[tensor]}, layers=layers)


def _is_read_for_tables(source: Any, tensor: str | None) -> bool:
    """`tensor` names a table among weights, or else one of a model's schemes."""
    if tensor is None or source.kind == "tensors":
        return is_table_source(source)
    if source.kind in ("config", "gguf"):
        return False
    try:
        # No weights hold a RoPE, so such a name cannot mean a tensor.
        return not isinstance(read_config(source).schemes.get(tensor), RoPE)
    except InvalidValueError:
        return True


def at_full_length(scheme: Any, extended: int | None) -> Any:
    """A length-dependent scaling does nothing to short sequences, so fix it to a long one."""
    if not isinstance(scheme, RoPE) or scheme._fixed:
        return scheme
    scaling: Any = scheme.scaling
    original = scaling.original_length
    if extended is None or extended <= original:
        extended = max(round(original * scaling.factor), original + 1)
    return scheme.for_length(extended)


def _short(name: str) -> str:
    """A hub id whole, and of a path the part that names the model."""
    path = os.path.abspath(os.path.expanduser(name))
    if not os.path.exists(path):
        return name
    folder, file = os.path.split(path)
    return f"{os.path.basename(folder)}/{file}" if file.startswith(("config.", "model.")) else file
