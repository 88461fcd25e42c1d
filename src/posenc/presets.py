"""The published sinusoidal conventions, by name, as in `whisper(384)` or `adm(256, scale=1000)`."""

import inspect
from typing import Any

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.schemes.axes import Axes
from posenc.schemes.sinusoidal import Sinusoidal

__all__ = [
    "adm",
    "ddpm",
    "detr",
    "fairseq",
    "mae",
    "marian",
    "musicgen",
    "transformer",
    "transformer_xl",
    "video",
    "whisper",
]


def transformer(dim: int, **overrides: Any) -> Sinusoidal:
    """The original paper, XLM, and DistilBERT's sinusoidal option."""
    return _make(dim, overrides)


def whisper(dim: int, **overrides: Any) -> Sinusoidal:
    """Whisper's encoder and tensor2tensor."""
    return _make(dim, overrides, layout="half", endpoint=True)


def fairseq(dim: int, **overrides: Any) -> Sinusoidal:
    """M2M100, NLLB, XGLM and Speech2Text.

    These models count tokens from padding_idx + 1, so pass `start=2` or `offset=2` for the usual
    padding_idx of 1. They also zero the row at padding_idx.
    """
    return _make(dim, overrides, layout="half", endpoint=True, odd="pad")


def marian(dim: int, **overrides: Any) -> Sinusoidal:
    """Marian, Pegasus, and RoFormer's table."""
    return _make(dim, overrides, layout="half")


def musicgen(dim: int, **overrides: Any) -> Sinusoidal:
    """MusicGen."""
    return _make(dim, overrides, layout="half", cos_first=True, endpoint=True, odd="pad")


def ddpm(dim: int, **overrides: Any) -> Sinusoidal:
    """The timesteps of DDPM."""
    return _make(dim, overrides, layout="half", endpoint=True, odd="pad")


def adm(dim: int, **overrides: Any) -> Sinusoidal:
    """The timesteps of ADM, DiT and Stable Diffusion; with `scale=1000`, those of Flux."""
    return _make(dim, overrides, layout="half", cos_first=True, odd="pad")


def transformer_xl(dim: int, **overrides: Any) -> Sinusoidal:
    """Transformer-XL and XLNet, which call it on descending distances."""
    return _make(dim, overrides, layout="half")


def mae(dim: int, **overrides: Any) -> Sinusoidal:
    """The patches of MAE and DiT. Positions are (row, column); the column fills the first half."""
    pairs = _share("mae", dim, 4)
    return _make(dim, overrides, layout="half", axes=Axes((pairs, pairs), coordinates=(1, 0)))


def detr(dim: int, **overrides: Any) -> Sinusoidal:
    """DETR, which calls it on (row, column) as fractions of the image, with `scale=2π`.

    `.table((5, 7))` alone is not what the model adds, because it counts whole cells from 0. The
    model counts the valid pixels of each row and column from 1, and divides by their number. With
    no padding, that is `detr(dim, scale=2 * math.pi)((grid_positions((5, 7)) + 1) / (5, 7))`. For
    a padded batch, see docs/recipes.md.
    """
    pairs = _share("detr", dim, 4)
    return _make(dim, overrides, axes=(pairs, pairs))


def video(dim: int, **overrides: Any) -> Sinusoidal:
    """CogVideoX. Positions are (frame, row, column); time has a quarter of the width."""
    unit = _share("video", dim, 16)
    axes = Axes((2 * unit, 3 * unit, 3 * unit), coordinates=(0, 2, 1))
    return _make(dim, overrides, layout="half", axes=axes)


# In the order above: where two presets are equal, `identify` names the first.
_BY_NAME = {name: preset for name, preset in globals().copy().items() if name in __all__}
for _preset in _BY_NAME.values():
    _preset.__doc__ = f"""{inspect.getdoc(_preset)}

Args:
    dim: The width of a row.
    overrides: Any settings of `Sinusoidal`, in place of the preset's.

Returns:
    The `Sinusoidal`.
"""


def _make(dim: int, overrides: dict[str, Any], **settings: Any) -> Sinusoidal:
    return Sinusoidal(dim, **{**settings, **overrides})


def _share(preset: str, dim: int, parts: int) -> int:
    if _checks.width("dim", dim) % parts:
        raise InvalidValueError(
            f"the {preset} preset needs a multiple of {parts} as dim, got {dim}"
        )
    return dim // parts
