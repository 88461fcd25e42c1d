"""Working around faults in the early releases of transformers 5, if one of them is installed."""

from importlib import metadata
from typing import Any

from posenc.checkpoints.configs.rope_scaling import ORIGINAL
from posenc.checkpoints.extension.dialect import parameters_by_type
from posenc.checkpoints.extension.notes import Notes
from posenc.checkpoints.extension.rotary import ropes_by_type
from posenc.checkpoints.extension.section import TextSection
from posenc.checkpoints.model import ModelPositions

# The families whose rope_parameters may hold a key that is not a layer type, in every release.
# ModernBERT's may not from 5.4 on.
_TAKE_AN_EXTRA_KEY = ("gemma3_text", "gemma3n_text")


def is_installed_before(minor: int) -> bool:
    """Whether the installed transformers is a release 5.x with x below `minor`."""
    try:
        release = metadata.version("transformers").split(".")[:2]
    except metadata.PackageNotFoundError:
        return False
    return release in [["5", str(earlier)] for earlier in range(minor)]


def as_installed(config: dict[str, Any]) -> dict[str, Any]:
    """Return a config that posenc reads in the way that the installed release runs `config`.

    For nearly every model that is `config` itself. But before 5.13, OLMo 3 has one RoPE for all
    its layers, as OLMo 2 does, and keeps it in flat rope_parameters that later releases ignore.
    """
    parameters = config.get("rope_parameters")
    is_flat = isinstance(parameters, dict) and "rope_theta" in parameters
    if config.get("model_type") == "olmo3" and is_flat and is_installed_before(13):
        return config | {"model_type": "olmo2"}
    return config


def adapt_to_release(section: TextSection, after: ModelPositions, notes: Notes) -> None:
    """Make an extended `section` load in the installed release, or warn that it cannot."""
    name = section.family.name
    if section.family.uses("long_mscale") and is_installed_before(1):
        notes.warn(f"the result needs transformers 5.1; 5.0 cannot scale {name}")
    elif name == "olmo3" and is_installed_before(13):
        notes.warn("the result needs transformers 5.13; 5.0 to 5.12 scale its sliding layers too")
    elif is_installed_before(9):
        _adapt_yarn(section, parameters_by_type(section, ropes_by_type(section, after)), notes)


def _adapt_yarn(section: TextSection, by_type: dict[str, Any], notes: Notes) -> None:
    """Before 5.9, transformers looks for YaRN's trained length outside the layer type's entry."""
    entries = [entry for entry in by_type.values() if isinstance(entry, dict)]
    yarn = next((entry for entry in entries if entry.get("rope_type") == "yarn"), {})
    if ORIGINAL not in yarn:
        return
    if section.family.name not in _TAKE_AN_EXTRA_KEY:
        notes.warn(
            f"the result needs transformers 5.9; 5.0 to 5.8 cannot load YaRN for "
            f"{section.family.name}, but can load the method linear"
        )
        return
    # Any rope_scaling stays, because transformers 4 reads only that.
    section.values["rope_parameters"] = by_type | {ORIGINAL: yarn[ORIGINAL]}
    notes.add(
        f"rope_parameters repeats {ORIGINAL} beside the layer types, because transformers 5.0 to "
        "5.8 look for it there; other engines are untested with that key"
    )
