"""Models without weights, built on the meta device, whose parts can be made again for real."""

import inspect
import sys
from unittest import mock

from configs.hollow import torch, transformers, without_weights

_INITIALISE = torch.nn.Module.__init__


def blueprint(make):
    """The module that `make` returns. Each part remembers the arguments that it was made with."""
    with without_weights(), mock.patch.object(torch.nn.Module, "__init__", _remembering):
        return make().eval()


def _remembering(module, *arguments, **options):
    _INITIALISE(module, *arguments, **options)
    if type(module).__module__.startswith("torch."):
        return
    frame, outermost = sys._getframe(1), None
    while frame.f_code is not blueprint.__code__:
        if frame.f_code.co_name == "__init__":
            if frame.f_locals.get("self") is not module:
                break
            outermost = frame
        frame = frame.f_back
    if outermost:
        names, more, keywords, values = inspect.getargvalues(outermost)
        named = {name: values[name] for name in names[1:]} | values.get(keywords, {})
        vars(module)["_made_with"] = values.get(more, ()), named


def config_of(module):
    """The transformers config that `module` was made with, if any."""
    unnamed, named = vars(module).get("_made_with", ((), {}))
    given = (*named.values(), *unnamed)
    return next((one for one in given if isinstance(one, transformers.PreTrainedConfig)), None)


def real(module):
    """A part of a blueprint, made again on the CPU. Its linear layers are not initialised."""
    unnamed, named = module._made_with
    with mock.patch.object(torch.nn.Linear, "reset_parameters", lambda self: None):
        return type(module)(*unnamed, **named).eval()
