"""Giving one loaded transformers model exact RoPE angles and posenc's fused rotation."""

import inspect
from typing import Any, TypeVar

import numpy as np

from posenc import _checks
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc._extras import require
from posenc.checkpoints.configs.rope import TRADITIONAL
from posenc.checkpoints.extension.releases import as_installed
from posenc.checkpoints.extension.rotary import is_rope
from posenc.checkpoints.model import ModelPositions
from posenc.checkpoints.read import read_config
from posenc.hf import _swap
from posenc.schemes.rope import RoPE

Model = TypeVar("Model")

# The model types whose patched logits tests/hf compares with the stock ones. In each, a module
# named `rotary_emb` makes cos and sin, and nothing but `apply_rotary_pos_emb` reads them.
FAMILIES = (
    *("apertus", "cohere", "cohere2", "ernie4_5", "exaone4", "falcon", "gemma", "gemma2"),
    *("gemma3_text", "glm", "glm4", "glm4_moe", "gpt_neox", "gpt_oss", "granite", "granitemoe"),
    *("helium", "lfm2", "llama", "minimax_m2", "ministral", "ministral3", "mistral", "mixtral"),
    *("modernbert", "nemotron", "olmo", "olmo2", "olmo3", "olmoe", "phi", "phi3", "qwen2"),
    *("qwen2_moe", "qwen3", "qwen3_moe", "qwen3_next", "seed_oss", "smollm3", "stablelm"),
    "starcoder2",
)

_ROTATION = "apply_rotary_pos_emb"
# In transformers 5.0, ModernBERT's attention leaves the rotation to the functions in this dict.
_IMPLEMENTATIONS = "MODERNBERT_ATTENTION_FUNCTION"


def patch(model: Model) -> Model:
    """Give one loaded model exact RoPE angles and the fused rotation, in place.

    Its weights, its config and every other model stay as they are. `unpatch` undoes the change.

    Args:
        model: A loaded transformers model. If it has several parts, such as a vision tower and a
            language model, the parts whose families posenc has verified are patched.

    Returns:
        The same model.

    Raises:
        PosencError: If no part is of a verified family, or other code has changed the model's
            attention or rotary module. The model is then left unchanged.
    """
    rotating = [part for part in _modules(model) if _has_rotary_module(part)]
    parts = [part for part in rotating if part.config.model_type in FAMILIES]
    if not parts:
        config = rotating[0].config if rotating else getattr(model, "config", None)
        family = getattr(config, "model_type", type(model).__name__)
        if not rotating and hasattr(config, "model_type"):
            positions = read_config(config)
            if positions.understood and not any(map(is_rope, positions.schemes.values())):
                raise _no_rope(positions)
        raise InvalidValueError(
            f"patch has not been verified on {_checks.show(family)} models, so nothing was "
            f"changed; it takes {', '.join(FAMILIES)}"
        )
    # Every part is checked before any is changed.
    for module, factory, setting in [change for part in parts for change in _changes(part)]:
        _swap.swap(module, factory, setting)
    return model


def unpatch(model: Model) -> Model:
    """Undo `patch`, in place.

    Args:
        model: A loaded transformers model. If it is not patched, nothing changes.

    Returns:
        The same model.
    """
    for module in _modules(model):
        _swap.restore(module)
    return model


def _no_rope(positions: ModelPositions) -> InvalidValueError:
    return InvalidValueError(
        f"this {positions.model_type} model {positions._describe_kinds()}; it does not use RoPE, "
        "so there is nothing to patch"
    )


def _modules(model: Any) -> list[Any]:
    if not isinstance(model, require("torch", "posenc.hf").nn.Module):
        raise InvalidTypeError(
            f"model must be a loaded transformers model, got {_checks.show(model)}; load it "
            "with from_pretrained"
        )
    return list(model.modules())


def _has_rotary_module(module: Any) -> bool:
    """Whether this is the stack of layers that owns a rotary module, and not a wrapper of it."""
    return "rotary_emb" in module._modules and hasattr(module, "config")


def _changes(part: Any) -> list[tuple[Any, _swap.ForwardFactory, Any]]:
    name = type(part).__name__
    if not _swap.stock_class(part.rotary_emb).__module__.startswith("transformers.models."):
        raise InvalidValueError(
            f"{name} runs rotary code of its own, which patch has not verified; load the model "
            "without trust_remote_code"
        )
    attentions = [module for module in part.modules() if _is_attention(module)]
    # In transformers 5.0, ModernBERT's flash attention rotates by itself.
    if part.config.model_type == "modernbert" and any(
        getattr(module, "rotary_emb", None) for module in attentions
    ):
        raise InvalidValueError(
            f"the attention of {name} has a rotary module of its own, so nothing was changed; "
            'load the model with attn_implementation="sdpa"'
        )
    ropes = _ropes(part)
    for module in (part.rotary_emb, *attentions):
        forward = _swap.stock_class(module).forward
        # Every attention module must be patched, or it would get cos and sin in the wrong shape.
        reachable = module is part.rotary_emb or any(
            _swap.uses_global(forward, each) for each in (_ROTATION, _IMPLEMENTATIONS)
        )
        if not (reachable and _swap.can_swap(module)):
            raise InvalidValueError(
                f"other code has replaced the forward of {type(module).__name__} in {name}, so "
                "nothing was changed; patch the model as it comes from from_pretrained"
            )
    changes: list[tuple[Any, _swap.ForwardFactory, Any]] = [
        (part.rotary_emb, _angles, tuple(ropes.items()))
    ]
    return changes + [(module, _attention, tuple(ropes.values())) for module in attentions]


def _is_attention(module: Any) -> bool:
    return any(kind.__name__.endswith("Attention") for kind in type(module).__mro__)


def _ropes(part: Any) -> dict[str | None, RoPE]:
    """Return the RoPE of each layer type, after checking it against the model's frequencies.

    If all layers share one RoPE, its key is None.
    """
    # transformers ignores MLX's key for the layout, so the patch must ignore it too.
    config = as_installed(part.config.to_dict()) | {TRADITIONAL: None}
    rotary, positions = part.rotary_emb, read_config(config)
    by_type = isinstance(rotary.rope_type, dict)
    kinds = part.config.layer_types if by_type else [None] * len(positions.layers)
    ropes = {}
    for kind, name in dict.fromkeys(zip(kinds, positions.layers, strict=True)):
        rope = positions.schemes.get(name or "")
        if is_rope(rope):
            _check_agrees(rope, rotary, f"{kind}_" if by_type else "")
            ropes[kind] = rope
    if not ropes:
        raise _no_rope(positions)
    return ropes


def _check_agrees(rope: RoPE, rotary: Any, prefix: str) -> None:
    stock = getattr(rotary, f"{prefix}original_inv_freq")
    if stock.is_meta:
        return
    ours, theirs = rope.frequencies, stock.cpu().double().numpy()
    factor = getattr(rotary, f"{prefix}attention_scaling")
    # The tolerances allow for frequencies that were cast to half precision with the model.
    close = ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=2**-7, atol=2**-24)
    if not close or abs(factor - rope.attention_factor) > 1e-6:
        raise InvalidValueError(
            f"the model's config gives {rope}, but its {type(rotary).__name__} holds other "
            "frequencies, so nothing was changed; if the config was edited after loading, load "
            "the model with the edited config, or use posenc.hf.extend"
        )


def _angles(stock: _swap.Forward, setting: tuple[tuple[str | None, RoPE], ...]) -> _swap.Forward:
    """Make the rotary module's `forward`. Pickles store this function's name.

    Its cos and sin have one column for each pair, and are never in half precision.
    """
    ropes = dict(setting)

    def forward(self: Any, x: Any, position_ids: Any, layer_type: str | None = None) -> Any:
        dtype = "float64" if x.element_size() == 8 else "float32"
        return ropes[layer_type].cos_sin(position_ids.to(x.device), dtype=dtype)

    return forward


def _attention(stock: _swap.Forward, ropes: tuple[RoPE, ...]) -> _swap.Forward:
    """Make an attention's `forward` call the fused rotation. Pickles store this function's name."""
    # Some families pass whole heads, and some only the channels that turn.
    by_shape = {
        (dim, len(rope.frequencies)): RoPE(dim, layout=rope.layout, rotary_dim=rope.rotary_dim)
        for rope in ropes
        for dim in (rope.dim, 2 * len(rope.frequencies))
    }

    def rotate(q: Any, k: Any, cos: Any, sin: Any, unsqueeze_dim: int = 1) -> Any:
        rope = by_shape[q.shape[-1], cos.shape[-1]]
        return rope.rotate((q, k), cos, sin, seq_axis=3 - unsqueeze_dim)

    if not _swap.uses_global(stock, _IMPLEMENTATIONS):
        return _swap.with_global(stock, _ROTATION, rotate)
    functions = inspect.unwrap(stock).__globals__[_IMPLEMENTATIONS]
    patched = {name: _swap.with_global(each, _ROTATION, rotate) for name, each in functions.items()}
    return _swap.with_global(stock, _IMPLEMENTATIONS, patched)
