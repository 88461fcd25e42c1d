"""transformers' models at their full size, without the cost of weights.

A model is built on the meta device, all but its rotary modules. Each weight is then one number
repeated, each linear layer gives noise, and each layer stops where its attention would begin.
What is left is the model's own code for positions, which `Watch` records.
"""

import contextlib
import functools
import inspect
import re
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers", minversion="5.27")

ROTARY = re.compile(r"(Rotary|Rope|RoPE)\w*Embedding$")
_APPLY = re.compile(r"(_|vision_)?apply_(rotary_(pos_)?emb|multidimensional_rope)")
NOISE = torch.randn(2**21, generator=torch.Generator().manual_seed(0))


class Stop(Exception):
    """A layer has reached its attention."""


def _stop(*_, **__):
    raise Stop


def _unseen():
    return SimpleNamespace(before=None, after=None, width=None)


@functools.cache
def _calls_rotation(kind):
    methods = (inspect.unwrap(m) for m in vars(kind).values() if inspect.isfunction(m))
    return any(_APPLY.match(name) for method in methods for name in method.__code__.co_names)


@contextlib.contextmanager
def without_weights():
    """Modules are built on the meta device, and are not initialised."""
    with (
        mock.patch.object(torch.nn.Linear, "__init__", _quick_linear),
        mock.patch.object(torch.nn.Embedding, "reset_parameters", lambda self: None),
        mock.patch.object(torch.nn.modules.conv._ConvNd, "reset_parameters", lambda self: None),
        mock.patch.object(transformers.PreTrainedModel, "post_init", lambda self: None),
        torch.device("meta"),
    ):
        yield


def _quick_linear(self, in_features, out_features, bias=True, device=None, dtype=None):
    """Most of the time to build a model goes to its linear layers, so these share their tensors."""
    torch.nn.Module.__init__(self)
    vars(self).update(in_features=in_features, out_features=out_features)
    self._parameters["weight"] = _on_meta((out_features, in_features), dtype)
    self._parameters["bias"] = _on_meta((out_features,), dtype) if bias else None


@functools.cache
def _on_meta(shape, dtype):
    return torch.nn.Parameter(torch.empty(shape, dtype=dtype, device="meta"))


@functools.cache
def _ones(shape, dtype):
    return torch.ones((), dtype=dtype).expand(shape)


def build(owner, config):
    module = sys.modules[owner.__module__]
    with contextlib.ExitStack() as stack:
        for name, kind in vars(module).items():
            if ROTARY.search(name) and isinstance(kind, type):
                stack.enter_context(mock.patch.object(kind, "__init__", _on_cpu(kind.__init__)))
        stack.enter_context(without_weights())
        model = owner(config)
    for part in model.modules():
        for tensors in (part._parameters, part._buffers):
            for name, tensor in tensors.items():
                if tensor is not None and tensor.is_meta:
                    tensors[name] = _ones(tensor.shape, tensor.dtype)
    return model.eval()


def _on_cpu(initialise):
    def wrapped(*arguments, **options):
        with torch.device("cpu"):
            initialise(*arguments, **options)

    return wrapped


class Watch(contextlib.ExitStack):
    """Records, for each layer that runs, the first rotation of queries and the width of a head."""

    def __init__(self, model):
        super().__init__()
        self.model, self.layers = model, []
        # Sparse attention goes on to an indexer and a choice of keys, which are slow.
        self.stop_at_rotation = any("Indexer" in type(part).__name__ for part in model.modules())

    def __enter__(self):
        super().__enter__()
        self.enter_context(torch.no_grad())
        for kind in {type(p) for p in self.model.modules() if isinstance(p, torch.nn.Linear)}:
            self._patch(kind, "forward", lambda layer, x: self._project(layer, x))
        self._patch(torch.nn.Embedding, "forward", lambda table, ids: self._look_up(table, ids))
        interfaces = type(transformers.modeling_utils.ALL_ATTENTION_FUNCTIONS)
        self._patch(interfaces, "get_interface", lambda *_: self._attend)
        for module in {sys.modules[type(part).__module__] for part in self.model.modules()}:
            for name, function in list(vars(module).items()):
                if _APPLY.match(name):
                    self._patch(module, name, self._recording(function))
        return self

    def layer(self, run, *arguments, **options):
        """Run one layer up to its attention."""
        self.layers.append(_unseen())
        with contextlib.suppress(Stop):
            run(*arguments, **options)

    def follow(self, layers, results):
        """Make each layer record itself and pass its input on, as the first of `results` values.

        The last layer raises `Stop`, which ends the model's forward pass.
        """
        for index, layer in enumerate(layers):
            layer.forward = self._hollow(layer, index, results, layer is layers[-1])
            for name, part in layer.named_children():
                if re.search("mlp|moe|feed_forward|ffn", name):
                    part.forward = _stop
                elif name == "mamba":
                    part.forward = lambda hidden_states, **_: hidden_states

    def _hollow(self, layer, index, results, is_last):
        can_rotate = any(_calls_rotation(type(part)) for part in layer.modules())
        forward = layer.forward if can_rotate else _stop

        def hollow(*arguments, **options):
            # One model skips the layers that attend to an image, and another repeats some.
            self.layers += [_unseen() for _ in range(index - len(self.layers))]
            if index == len(self.layers):
                self.layer(forward, *arguments, **options)
            if is_last:
                raise Stop
            hidden = arguments[0] if arguments else options["hidden_states"]
            return hidden if results is None else (hidden, *[None] * (results - 1))

        return hollow

    def _patch(self, target, name, value):
        self.enter_context(mock.patch.object(target, name, value))

    def _project(self, layer, x):
        shape = (*x.shape[:-1], layer.out_features)
        return NOISE[: torch.Size(shape).numel()].view(shape).clone()

    def _look_up(self, table, ids):
        return torch.ones(*ids.shape, table.embedding_dim)

    def _attend(self, module, query, *_, **__):
        self.layers[-1].width = query.shape[-1]
        raise Stop

    def _recording(self, function):
        def recorded(*arguments, **options):
            before = (arguments[0] if arguments else next(iter(options.values()))).clone()
            result = function(*arguments, **options)
            if (layer := self.layers[-1]).before is None:
                layer.before = before
                layer.after = (result[0] if isinstance(result, tuple) else result).clone()
            if self.stop_at_rotation:
                raise Stop
            return result

        return recorded
