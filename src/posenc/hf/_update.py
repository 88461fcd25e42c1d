"""Updating a loaded model to match its extended config, without loading it again.

Models derive many things from the length: frequencies, masks, position ids and softmax scales. To
find them all, the model is built twice on the meta device, from the old config and from the new.
Whatever differs between the two is then set on the loaded model.
"""

import copy
from collections.abc import Iterator
from typing import Any

from posenc._errors import InvalidValueError
from posenc._extras import require
from posenc.checkpoints.extension.plan import Extension
from posenc.checkpoints.extension.tables import find_growth
from posenc.hf import _swap
from posenc.hf._patch import patch, unpatch

# Buffers start with this value, to detect one that transformers does not fill. No real buffer of
# frequencies, positions or masks consists of it alone.
_UNFILLED = 99

# A module, one of its attributes, and the value that it is to have.
Change = tuple[Any, str, Any]


def update_model(model: Any, extension: Extension) -> None:
    """Change `model` in place. All changes are computed first, so an error leaves it unchanged."""
    config = copy.deepcopy(model.config)
    update_config(config, extension.old_config, extension.config)
    before, after = (
        _build_on_meta(model, copy.deepcopy(model.config)),
        _build_on_meta(model, config),
    )
    modules = dict(model.named_modules())
    matched = [
        (name, modules[name], old, new)
        for (name, old), new in zip(before.named_modules(), after.modules(), strict=True)
        if name in modules
    ]
    # Tables come first, because resizing them raises a clear error if memory is too small.
    changes = [change for match in matched for change in _table_changes(*match, extension)]
    configs = {}
    for name, module, old, new in matched:
        changes += _attribute_changes(module, old, new)
        changes += _buffer_changes(module, old, new, _owner(after, name))
        if hasattr(vars(new).get("config"), "to_dict"):
            configs[id(module.config)] = (module.config, old.config, new.config)

    was_patched = any(map(_swap.is_swapped, modules.values()))
    unpatch(model)
    for own, old, new in configs.values():
        update_config(own, old.to_dict(), new.to_dict())
    for module, key, value in changes:
        setattr(module, key, value)
    if was_patched:
        patch(model)


def update_config(config: Any, old: dict[str, Any], new: dict[str, Any]) -> None:
    """Give a transformers config the values in which `new` differs from `old`."""
    for key, value in new.items():
        if value != old.get(key):
            part = vars(config).get(key)
            if hasattr(part, "to_dict"):
                update_config(part, old[key], value)
            else:
                setattr(config, key, copy.deepcopy(value))


def _build_on_meta(model: Any, config: Any) -> Any:
    torch = require("torch", "posenc.hf")
    if isinstance(config.dtype, str):  # save_pretrained turns it into a string.
        config.dtype = getattr(torch, config.dtype)
    with torch.device("meta"):
        return type(model)(config)


def _owner(model: Any, name: str) -> Any:
    """Return the innermost transformers model that contains a module, and so fills its buffers."""
    steps = name.split(".")
    parents = (model.get_submodule(".".join(steps[:n])) for n in range(len(steps), -1, -1))
    return next(module for module in parents if hasattr(module, "_init_weights"))


def _is_rotary(module: Any) -> bool:
    return any(key.endswith("inv_freq") for key in module._buffers)


def _attribute_changes(module: Any, old: Any, new: Any) -> Iterator[Change]:
    for key, value in vars(new).items():
        if isinstance(value, (int, float, str)) and value != vars(old).get(key):
            yield module, key, value
    if _is_rotary(new):
        # A rotary module's scaling type may be a dict or a function, which the loop above skips.
        # The module also caches values from earlier inputs, which must be reset.
        for key in vars(module):
            if key in ("rope_type", "rope_init_fn"):
                yield module, key, getattr(new, key)
            elif key.endswith("max_seq_len_cached"):
                yield module, key, new.max_seq_len_cached
            elif key.endswith("long_inv_freq"):
                yield module, key, None


def _table_changes(
    name: str, module: Any, old: Any, new: Any, extension: Extension
) -> Iterator[Change]:
    torch = require("torch", "posenc.hf")
    for key, wanted in new.named_parameters(recurse=False):
        if wanted.shape == getattr(old, key).shape:
            continue
        table, path = getattr(module, key), f"{name}.{key}"
        growth = find_growth(extension.growths, path, table.shape)
        if growth is None or table.is_meta or not table.is_floating_point():
            raise InvalidValueError(
                f"{path} must grow to shape {tuple(wanted.shape)}, but is not a plain position "
                "table in memory, so nothing was changed; extend the model before it is "
                "quantised, sharded or offloaded"
            )
        yield module, key, torch.nn.Parameter(growth.apply(table.detach()), table.requires_grad)


def _buffer_changes(module: Any, old: Any, new: Any, owner: Any) -> Iterator[Change]:
    keys = [
        key
        for key, buffer in new.named_buffers(recurse=False)
        if _is_rotary(new) or buffer.shape != getattr(old, key).shape
    ]
    if not keys:
        return
    # from_pretrained fills buffers in this way too. The parameters stay on the meta device.
    for key, buffer in new.named_buffers(recurse=False):
        setattr(new, key, buffer.new_full(buffer.shape, _UNFILLED, device="cpu"))
    owner._init_weights(new)
    for key in keys:
        present, filled = getattr(module, key), getattr(new, key)
        if filled.eq(filled.new_full((), _UNFILLED)).all():
            raise InvalidValueError(
                f"{type(owner).__name__} cannot compute {type(new).__name__}.{key} again, so "
                "nothing was changed; run posenc extend on its files, and load the result"
            )
        # Frequencies stay in float32 even if the model was cast to half precision.
        dtype = filled.dtype if _is_rotary(new) else present.dtype
        yield module, key, filled.to(present.device, dtype)
