"""The data that is embedded in the page. Values that depend on a slider are computed there."""

from typing import Any

import numpy as np

from posenc import __version__
from posenc.analysis.source import SourceSchemes
from posenc.explorer import spectra
from posenc.schemes.alibi import ALiBi
from posenc.schemes.t5 import T5Buckets

_DIM = 32
_MAX_WORDS = 12
# The heat maps of the schemes show this many positions. The learned table has fewer rows, so that
# its end is visible.
_WINDOW = 64
_LEARNED_ROWS = 48


def content(source: SourceSchemes | None) -> dict[str, Any]:
    """JSON data: the attention `head`, the `spectra`, the `model`, and `facts` for the text."""
    head = _head()
    facts = {
        "version": __version__,
        "dim": _DIM,
        "window": _WINDOW,
        "rows": _LEARNED_ROWS,
        "slope": head["slope"],
    }
    model = spectra.examples() if source is None else spectra.of_source(source)
    return {"head": head, "facts": facts, **model}


def _head() -> dict[str, Any]:
    """The weights of one untrained attention head, and the values that each scheme adds to it."""
    # Unlike a Generator's, this stream is the same in every release of NumPy.
    random = np.random.RandomState(0)

    def noise(rows: int, deviation: float) -> Any:
        return random.normal(0, deviation, (rows, _DIM)).round(3).tolist()

    # Embeddings and learned rows have the size of the sinusoidal ones: a mean square of 1/2.
    return {
        "dim": _DIM,
        "embeddings": noise(_MAX_WORDS, 0.5**0.5),
        "learned": noise(_LEARNED_ROWS, 0.5**0.5),
        **{name: noise(_DIM, 1.5 / _DIM**0.5) for name in ("query", "key", "value")},
        "slope": ALiBi(8).slopes[1].item(),
        "window": _WINDOW,
        "buckets": T5Buckets()(np.arange(1 - _WINDOW, _WINDOW)).tolist(),
    }
