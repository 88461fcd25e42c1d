"""Every place in a model that may have to do with position, and what each one does.

A place is a class whose code takes sines or builds distances, a table of any kind, or a layer that
is named for position. Each must be a plain learned table, be run by a probe, or be declared
unrelated in `probes/`. Any other is reported, so a reading cannot pass by leaving something out.
A probe never sees the reading.
"""

import functools
import inspect
import re
import types

from families import probes
from families.blueprint import config_of, torch
from families.observations import Mechanism, Swept, Table

from posenc import RoPE, read_config
from posenc.checkpoints.configs import families

_POSITIONAL = re.compile(
    r"(?<![a-z])(pos(?!t|e)|pe\b|rel(?!u)|m?rope)|position|wpe|rotary|alibi|sinus|sine|fourier|coord"
)
_OF_DISTANCE = re.compile(r"alibi|slope|relative|rel_pos|distance|coord")
_ROTARY = re.compile(r".*(Rotary|Rope|RoPE).*|(GPTJ|CodeGen)Attention|RoFormerSinusoidal.*")
_TRIGONOMETRY = {"sin", "cos", "polar"}
_COUNTING = {"arange", "meshgrid", "linspace", "cumsum"}
_CONVOLUTION = torch.nn.modules.conv._ConvNd
_LAYERS = (torch.nn.Linear, _CONVOLUTION, torch.nn.RNNBase, torch.nn.MultiheadAttention)


def observe(model):
    """Pairs of a place and what was seen there, which is None where nothing explains it."""
    probes.load()
    with torch.no_grad():
        return list(_visit(model, None, [], set()))


def _visit(module, config, covers, done, owner="", attribute=""):
    """`covers` has the pattern of each probe above, and the path from its module to this one."""
    kind, config = type(module).__name__, config_of(module) or config
    is_own = not type(module).__module__.startswith("torch.")
    if is_own and (identity := _identity(module, config)) in done:
        pass
    elif probe := probes.find(kind):
        done.add(identity)
        yield from ((kind, seen) for seen in probe.run(module))
    elif _ROTARY.fullmatch(kind) and _is_in_rotary_sweep(config):
        done.add(identity)
        reading = read_config(config)
        ropes = [reading.schemes.get(name) for name in reading.layers or reading._own()]
        yield from ((kind, Swept(rope)) for rope in set(ropes) if isinstance(rope, RoPE))
        return
    elif is_own and _computes_positions(type(module)) and not _is_explained(kind, "", covers):
        yield kind, None
    if probe := probes.find(kind):
        covers = [*covers, (probe.covers, "")]

    place = f"{owner}.{attribute}"
    if isinstance(module, _CONVOLUTION) and module.kernel_size > module.stride:
        yield place, Mechanism("convolution", optional=True)
    if isinstance(module, torch.nn.Embedding):
        if not _is_explained(place, "weight", covers):
            yield place, _as_table(place, module.weight, _offset(module))
    elif isinstance(module, _LAYERS):
        if _POSITIONAL.search(attribute) and not _is_explained(place, "weight", covers):
            yield place, None
    elif "Norm" not in kind:
        for name, tensor in (*module._parameters.items(), *module._buffers.items()):
            where = f"{kind}.{name}" if is_own else place
            if _may_be_table(where, tensor) and not _is_explained(where, name, covers):
                yield where, _as_table(where, tensor, 0)

    for name, child in module.named_children():
        inner = [(pattern, f"{path}{name}.") for pattern, path in covers]
        # The parts of a list or a sequence go by its name.
        label = (kind, name) if is_own else (owner, attribute)
        yield from _visit(child, config, inner, done, *label)


def _is_in_rotary_sweep(config):
    """test_verified.py fails if a tested family of this kind is not."""
    family = families.find(getattr(config, "model_type", None))
    return family and family.kind == "rope" and family.tested


def _identity(module, config):
    """What tells a module from its like in another layer."""
    plain = (int, float, str, tuple, list, type(None))
    settings = {k: v for k, v in vars(module).items() if isinstance(v, plain) and k[0] != "_"}
    settings = {key: value for key, value in settings.items() if not re.match("layer_i", key)}
    shapes = [(name, tensor.shape) for name, tensor in module.named_parameters(recurse=False)]
    return type(module), id(config), repr(settings), repr(shapes), tuple(module._modules)


def _is_explained(place, name, covers):
    covered = (re.match(rf"({pattern})\b", path + name) for pattern, path in covers if pattern)
    return any(covered) or probes.is_unrelated(place)


def _may_be_table(place, tensor):
    if tensor is None or not tensor.is_floating_point():
        return False
    is_named = _POSITIONAL.search(place.partition(".")[2])
    return is_named or sum(side > 1 for side in tensor.shape) > 1


def _as_table(place, tensor, offset):
    """A table that is not trained may hold a formula's values, so it needs a probe."""
    is_plain = tensor.requires_grad and probes.is_table(place)
    return Table(tuple(tensor.shape), offset) if is_plain else None


def _offset(table):
    after_padding = 0 if table.padding_idx is None else table.padding_idx + 1
    return getattr(table, "offset", after_padding)


@functools.cache
def _computes_positions(kind):
    bases = [base for base in kind.__mro__ if re.match(r"\w+\.models\.\w+\.?", base.__module__)]
    methods = [m for base in bases for name, m in vars(base).items() if name != "_init_weights"]
    seen = set()
    for method in methods:
        _reach(getattr(method, "__func__", method), seen)
    for code in seen:
        names = " ".join((code.co_name, *code.co_names, *code.co_varnames))
        counts = _COUNTING.intersection(code.co_names) and _OF_DISTANCE.search(names)
        if counts or _TRIGONOMETRY.intersection(code.co_names):
            return True
    return False


def _reach(function, seen, scope=None):
    """Add the code of `function`, and of every function that it calls by a global name."""
    if not isinstance(function, types.CodeType):
        function = inspect.unwrap(function) if callable(function) else None
        if not inspect.isfunction(function) or function.__module__.startswith("torch"):
            return
        function, scope = function.__code__, function.__globals__
    if function not in seen:
        seen.add(function)
        for inner in (*function.co_consts, *map(scope.get, function.co_names)):
            if isinstance(inner, types.CodeType) or not isinstance(inner, type):
                _reach(inner, seen, scope)
