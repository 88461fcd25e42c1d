"""Each engine's rules, by the class of the model. The data is in vllm.toml and llama_cpp.toml."""

import functools
import re
import tomllib
from collections.abc import Mapping
from importlib import resources
from typing import Any

from posenc.checkpoints.configs import families
from posenc.checkpoints.configs.values import architecture
from posenc.checkpoints.extension.section import Section, text_section

Row = dict[str, Any]


@functools.cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath(f"{name}.toml").read_text("utf-8"))


def find_row(name: str, config: dict[str, Any]) -> Row | None:
    """The row that an engine's table has for this model, laid over the table's defaults."""
    family = text_section(config).family.name
    for row in table(name)["models"]:
        if family in row.get("text", [family]) and _is_one_of(config, row["classes"]):
            return dict(table(name)["defaults"] | row)
    return None


def model_name(config: Mapping[str, Any]) -> str:
    return (architecture(config) or _model_type(config) or "this model")[:100]


def rope_parameters(section: Section) -> list[dict[str, Any]]:
    """The config's own dicts of RoPE parameters: one, or one for each type of layer."""
    given = section.values.get("rope_scaling") or section.values.get("rope_parameters")
    if not isinstance(given, dict):
        return []
    return [own for own in given.values() if isinstance(own, dict)] or [given]


def _is_one_of(config: Mapping[str, Any], classes: list[str]) -> bool:
    """Engines go by the class. A config that names none has the usual one of its model_type."""
    if stated := architecture(config):
        return stated in classes
    stem = _model_type(config).removesuffix("_text").replace("_", "")
    usual = re.compile(f"{re.escape(stem)}(For|LMHead|Model$)", re.IGNORECASE)
    return bool(stem) and any(usual.match(name.replace("_", "")) for name in classes)


def _model_type(config: Mapping[str, Any]) -> str:
    return families.spelled(str(config.get("model_type") or ""))
