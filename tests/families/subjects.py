"""Each model type of transformers, as a config and the modules that it describes."""

import copy
import functools
import importlib
import inspect
from pathlib import Path
from unittest import mock

from configs.sweep import _REPAIRS
from families import probes
from families.blueprint import blueprint, config_of, torch, transformers


def default_config(name):
    """The default config, with the changes that it needs to build."""
    probes.load()
    changes = _REPAIRS.get(name, {}) | probes.SETTINGS.get(name, {})
    return transformers.CONFIG_MAPPING[name](**copy.deepcopy(changes))


def stock_config(name):
    """The config of a file that states nothing, or the default one if transformers refuses that."""
    try:
        return transformers.CONFIG_MAPPING[name]()
    except Exception:
        return default_config(name)


def builder(name):
    """A function from changed settings to the config and its model.

    A type that has no class of its own is found inside the model that it is a part of.
    """
    config = default_config(name)
    kinds, settings = _classes(name), config.to_dict()
    if kinds:

        def alone(changes):
            changed = type(config).from_dict(copy.deepcopy(settings | changes))
            return changed, blueprint(lambda: kinds[0](copy.deepcopy(changed)))

        return alone

    whole, key = probes.WHOLES.get(name) or _whole(type(config))
    build_whole = builder(whole)
    settings = getattr(default_config(whole), key).to_dict()

    def inside(changes):
        changed, model = build_whole({key: settings | changes})
        parts = list(_made_with(type(config), model))
        assert parts, f"no module of {whole} is made with its {key}"
        return getattr(changed, key), torch.nn.ModuleList(parts)

    return inside


def source(name):
    return "".join(file.read_text("utf-8") for file in _files(transformers.CONFIG_MAPPING[name]))


def _files(kind):
    return sorted(Path(inspect.getfile(kind)).parent.glob("modeling_*.py"))


@functools.cache
def _classes(name):
    """The model classes that take this type's config, with the most complete one first."""
    config = transformers.CONFIG_MAPPING[name]
    package = config.__module__.rpartition(".")[0]
    # Bark's module looks for attention kernels on the Hub when it is imported.
    with mock.patch("huggingface_hub.constants.HF_HUB_OFFLINE", True):
        modules = [importlib.import_module(f"{package}.{file.stem}") for file in _files(config)]
    known = {key: value for module in modules for key, value in vars(module).items()}
    if given := probes.CLASSES.get(name):
        return [given if callable(given) else known[given]]
    own = [
        kind
        for key, kind in known.items()
        if getattr(kind, "config_class", None) is config and "pretrainedmodel" not in key.lower()
    ]
    auto = transformers.MODEL_MAPPING.get(config, ())
    auto = list(auto) if isinstance(auto, tuple) else [auto]
    generating = [kind for kind in own if kind.__name__.endswith("ForConditionalGeneration")]
    return (
        generating + auto + sorted(own, key=lambda kind: (-("For" in kind.__name__), kind.__name__))
    )


def _whole(kind):
    """The model type that has a config of this kind as a part, and that part's key."""
    for name in transformers.CONFIG_MAPPING:
        whole = transformers.CONFIG_MAPPING[name]
        if whole.__module__ == kind.__module__:
            for key in whole.sub_configs:
                if type(getattr(default_config(name), key, None)) is kind:
                    return name, key
    raise LookupError(f"transformers has no model that takes {kind.__name__}")


def _made_with(kind, module):
    if type(config_of(module)) is kind:
        yield module
    else:
        for child in module.children():
            yield from _made_with(kind, child)
