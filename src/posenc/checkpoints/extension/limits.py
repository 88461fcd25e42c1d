"""Length limits in a model's other files, such as the tokenizer's, which would cut long input."""

from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from posenc._errors import InvalidValueError
from posenc.checkpoints.extension.plan import Extension
from posenc.checkpoints.source import CONFIG
from posenc.checkpoints.text import read_json

# The lengths to which input is cut or padded, by file and dotted key. These are always raised.
_INPUT_LIMITS = {
    "tokenizer_config.json": ("model_max_length", "max_length", "max_len"),
    "tokenizer.json": ("truncation.max_length", "padding.strategy.Fixed"),
    "sentence_bert_config.json": ("max_seq_length",),
}
# This is raised only if it was at least the trained length. A lower value is deliberate, as in a
# model that writes summaries.
_OUTPUT_LIMIT = ("generation_config.json", "max_length")
# Keys that may be a limit in any settings file. The user gets a note for each that is not raised.
_POSSIBLE_LIMITS = {
    *("max_length", "max_len", "model_max_length", "max_model_len", "max_new_tokens"),
    *("max_seq_length", "max_seq_len", "max_sequence_length", "max_position_embeddings"),
    *("context_length", "document_length", "n_ctx", "n_positions", "Fixed"),
}


def check_limits(
    root: Path, names: Iterable[str], extension: Extension, *, change: bool
) -> tuple[dict[str, Any], list[str]]:
    """Find the limits below the new length in the named files, and raise them if `change` is set.

    Returns:
        The new content of each changed file, and a note for each limit that was too low.
    """
    changed, notes, length = {}, [], extension.length
    for name in names:
        if name == "params.json":
            notes.append(
                "params.json is not extended, and vLLM and Mistral's own code read it in place of "
                f"{CONFIG}; give vLLM --config-format hf --load-format hf"
            )
        if not _is_settings(PurePosixPath(name).name):
            continue
        try:
            settings = read_json(root / name)
        except InvalidValueError as error:
            notes.append(f"any length limit in {name} stays: {error}")
            continue
        for path, holder, key in _limits(settings, ""):
            if (old := holder[key]) >= length:
                continue
            if change and _should_raise(name, path, old, extension):
                holder[key], changed[name] = length, settings
                notes.append(f"{path} in {name} goes from {old:,} to {length:,}")
            else:
                notes.append(f"{path} in {name} stays at {old:,}; raise it if it is in your way")
    return changed, notes


def _is_settings(name: str) -> bool:
    return name in _INPUT_LIMITS or (name.endswith(".json") and "config" in name)


def _should_raise(name: str, path: str, old: float, extension: Extension) -> bool:
    if (name, path) == _OUTPUT_LIMIT:
        return old >= (extension.before.trained_length or extension.length)
    return path in _INPUT_LIMITS.get(name, ())


def _limits(settings: Any, prefix: str) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Yield the dotted path of each limit, the dict that holds it, and its key in that dict."""
    for key, value in settings.items() if isinstance(settings, dict) else ():
        if key in _POSSIBLE_LIMITS and type(value) in (int, float) and value > 0:
            yield prefix + key, settings, key
        # A vocabulary may contain a token such as "max_length", which is not a limit.
        elif key != "vocab":
            yield from _limits(value, f"{prefix}{key}.")
