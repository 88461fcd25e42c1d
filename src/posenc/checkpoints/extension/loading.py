"""The line of Python that loads a model with an extended config."""

import re
from pathlib import Path
from typing import Any

from posenc.checkpoints.configs.values import architecture
from posenc.checkpoints.extension.folder import has_weights
from posenc.checkpoints.source import Source

_TASK = re.compile("For(CausalLM|MaskedLM|(Sequence|Token)Classification|QuestionAnswering)$")


def loading_note(config: dict[str, Any], source: Source, target: Path) -> str:
    """Return a note with the Python code that loads the model with the config at `target`.

    The user needs it because transformers silently ignores `config="long.json"`.
    """
    model = _model_arguments(source)
    where = "" if model else ", with MODEL as the model's folder or hub id"
    model = model or "MODEL"
    loaded = f"AutoConfig.from_pretrained({str(target)!r})"
    if "auto_map" in config:
        # The class of this config may be in the model's own code, which is not beside the file.
        loaded = f"AutoConfig.from_pretrained({model}).from_json_file({str(target)!r})"
    kind = _model_class(config)
    return (
        f"transformers ignores a config that is given as a path; load it so{where}: "
        f"from transformers import AutoConfig, {kind}; "
        f"model = {kind}.from_pretrained({model}, config={loaded})"
    )


def _model_arguments(source: Source) -> str | None:
    if hub := source.hub:
        options = {"revision": hub.revision, "subfolder": hub.subfolder}
        given = (f"{key}={value!r}" for key, value in options.items() if value)
        return ", ".join([repr(hub.repository), *given])
    config = source.config_path()
    return repr(str(config.parent)) if has_weights(config) else None


def _model_class(config: dict[str, Any]) -> str:
    """Return the name of the class that loads the model with its head.

    The user will run this name as code, so only an identifier is accepted from the config.
    """
    name, own_code = architecture(config), config.get("auto_map")
    for auto, code in own_code.items() if isinstance(own_code, dict) else ():
        if auto.isidentifier() and str(code).endswith(f".{name}"):
            return str(auto)
    if task := _TASK.search(name):
        return f"AutoModel{task[0]}"
    return name if name.isidentifier() else "AutoModel"
