"""Looking up an engine's rules for a model's class, in vllm.toml or llama_cpp.toml."""

import functools
import re
import tomllib
from collections.abc import Mapping
from importlib import resources
from typing import Any

from posenc.checkpoints.configs import families
from posenc.checkpoints.configs.values import architecture
from posenc.checkpoints.extension.section import TextSection, text_section

RuleRow = dict[str, Any]


@functools.cache
def load_rules(name: str) -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath(f"{name}.toml").read_text("utf-8"))


def find_row(name: str, config: dict[str, Any]) -> RuleRow | None:
    """Return this model's row in an engine's rules, with the defaults filled in, or None."""
    family = text_section(config).family.name
    for row in load_rules(name)["models"]:
        if family in row.get("text", [family]) and _is_one_of(config, row["classes"]):
            return dict(load_rules(name)["defaults"] | row)
    return None


def model_name(config: Mapping[str, Any]) -> str:
    return (architecture(config) or _model_type(config) or "this model")[:100]


def rope_parameters(section: TextSection) -> list[dict[str, Any]]:
    """Return the dicts of RoPE parameters inside the config: one, or one for each layer type."""
    given = section.values.get("rope_scaling") or section.values.get("rope_parameters")
    if not isinstance(given, dict):
        return []
    return [own for own in given.values() if isinstance(own, dict)] or [given]


def _is_one_of(config: Mapping[str, Any], classes: list[str]) -> bool:
    """Whether the model's class is in `classes`. If the config names none, use its model_type."""
    if stated := architecture(config):
        return stated in classes
    stem = _model_type(config).removesuffix("_text").replace("_", "")
    usual = re.compile(f"{re.escape(stem)}(For|LMHead|Model$)", re.IGNORECASE)
    return bool(stem) and any(usual.match(name.replace("_", "")) for name in classes)


def _model_type(config: Mapping[str, Any]) -> str:
    return families.canonical_name(str(config.get("model_type") or ""))
