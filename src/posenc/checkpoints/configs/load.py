"""Loading a config from a file, a dict or a transformers config object."""

import copy
from collections.abc import Mapping
from typing import Any

from posenc import _checks
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc.checkpoints.source import Source
from posenc.checkpoints.text import check_depth, read_json


def load_config(source: Any) -> tuple[dict[str, Any], str]:
    """Return the config as a dict, and a name for it in messages.

    `source` is a `Source`, a dict or a transformers config. The caller may modify the result.
    """
    if isinstance(source, Source):
        path = source.config_path()
        name = f"{source.name}/{path.name}" if source.kind == "hub" else str(path)
        config = read_json(path)
    elif isinstance(source, Mapping):
        name, config = "the config", dict(source)
        check_depth(config, name)
        config = copy.deepcopy(config)
    elif hasattr(source, "to_dict") and hasattr(source, "model_type"):
        name, config = type(source).__name__, source.to_dict()
    else:
        hint = "; pass its .config" if hasattr(source, "config") else ""
        raise InvalidTypeError(
            "source must be a path, a hub id, a dict or a transformers config; got "
            f"{_checks.show(source)}{hint}"
        )
    if not isinstance(config, dict):
        raise InvalidValueError(
            f"{name} is not a model config: it holds {_checks.show(config)}, not a JSON object"
        )
    return config, name
