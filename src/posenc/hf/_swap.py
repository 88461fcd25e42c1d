"""Replacing the `forward` of one torch module, without changing its class for other instances.

The instance's class becomes a new subclass. A method stored on the instance would be simpler, but
it would still be bound to the original after the module is copied or replicated.
"""

import functools
import types
from collections.abc import Callable, Hashable
from typing import Any

Forward = Callable[..., Any]
# Makes the new `forward` from the original one and a setting. Pickles store it by name, so it must
# be a module-level function.
ForwardFactory = Callable[[Forward, Any], Forward]

# accelerate wraps `forward` on the instance, and keeps the bound method under the second name.
_BOUND = ("forward", "_old_forward")


def swap(module: Any, factory: ForwardFactory, setting: Hashable) -> None:
    _set_class(module, _subclass(stock_class(module), factory, setting))


def restore(module: Any) -> None:
    if is_swapped(module):
        _set_class(module, stock_class(module))


def is_swapped(module: Any) -> bool:
    return stock_class(module) is not type(module)


def stock_class(module: Any) -> Any:
    return getattr(type(module), "_posenc_stock", type(module))


def can_swap(module: Any) -> bool:
    """Whether calls reach the class's `forward`, and not one that other code has put there."""
    return "forward" not in vars(module) or bool(_bound_names(module))


def with_global(function: Any, name: str, value: Any) -> Forward:
    """Return a copy of a function and its decorators in which the global `name` is `value`."""
    inner = getattr(function, "__wrapped__", None)
    if inner is None:
        # Without `__name__`, torch.compile reads these globals and not the module's.
        scope = {key: item for key, item in function.__globals__.items() if key != "__name__"}
        scope[name] = value
        closure = function.__closure__
    else:
        scope, replaced = function.__globals__, with_global(inner, name, value)
        closure = tuple(
            types.CellType(replaced) if _holds(cell, inner) else cell
            for cell in function.__closure__
        )
    # Compiled code is cached by code object, so the copy needs its own.
    copy = types.FunctionType(function.__code__.replace(), scope, None, None, closure)
    copy.__defaults__, copy.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    vars(copy).update(vars(function))
    copy.__module__ = function.__module__
    if inner is not None:
        vars(copy)["__wrapped__"] = replaced
    return copy


def uses_global(function: Any, name: str) -> bool:
    """Whether the function under the decorators uses `name`, and `with_global` can replace it."""
    inner = getattr(function, "__wrapped__", None)
    if not isinstance(function, types.FunctionType):
        return False
    if inner is None:
        return name in function.__code__.co_names
    enclosed = any(_holds(cell, inner) for cell in function.__closure__ or ())
    return enclosed and uses_global(inner, name)


def _holds(cell: types.CellType, value: object) -> bool:
    try:
        return cell.cell_contents is value
    except ValueError:  # An empty cell.
        return False


@functools.lru_cache(maxsize=256)
def _subclass(stock: Any, factory: ForwardFactory, setting: Hashable) -> type:
    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        return _blank, (stock, factory, setting), self.__getstate__()

    members = {
        "forward": factory(stock.forward, setting),
        "__reduce_ex__": reduce,
        "__module__": stock.__module__,
        "_posenc_stock": stock,
    }
    # transformers and FSDP pick modules by the name of their class.
    return type(stock.__name__, (stock,), members)


def _blank(stock: Any, factory: ForwardFactory, setting: Hashable) -> Any:
    """Create an empty patched module when unpickling. Pickles store this function's name."""
    return object.__new__(_subclass(stock, factory, setting))


def _bound_names(module: Any) -> list[str]:
    own = type(module).forward
    return [name for name in _BOUND if getattr(vars(module).get(name), "__func__", None) is own]


def _set_class(module: Any, kind: Any) -> None:
    names = _bound_names(module)
    module.__class__ = kind
    vars(module).update(dict.fromkeys(names, types.MethodType(kind.forward, module)))
