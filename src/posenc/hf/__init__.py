"""Tools for transformers models: `extend` lengthens the context, and `patch` makes RoPE exact."""

from posenc.hf._extend import extend
from posenc.hf._patch import patch, unpatch

__all__ = ["extend", "patch", "unpatch"]
