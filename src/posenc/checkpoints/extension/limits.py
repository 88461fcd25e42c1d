"""The length limits in the files around a config, which would hide an extension."""

from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from posenc._errors import InvalidValueError
from posenc.checkpoints.extension.plan import Extension
from posenc.checkpoints.source import CONFIG
from posenc.checkpoints.text import read_json

# The limits at which input is cut or padded, by file and dotted key. These rise to the new length.
_INPUT_LIMITS = {
    "tokenizer_config.json": ("model_max_length", "max_length", "max_len"),
    "tokenizer.json": ("truncation.max_length", "padding.strategy.Fixed"),
    "sentence_bert_config.json": ("max_seq_length",),
}
# This rises only where it was the model's own length. A lower one is a choice, as for summaries.
_OUTPUT_LIMIT = ("generation_config.json", "max_length")
# A key that may be a limit, in any file of settings. One that does not rise is named.
_LIKE_A_LIMIT = {
    *("max_length", "max_len", "model_max_length", "max_model_len", "max_new_tokens"),
    *("max_seq_length", "max_seq_len", "max_sequence_length", "max_position_embeddings"),
    *("context_length", "document_length", "n_ctx", "n_positions", "Fixed"),
}


def review(
    root: Path, names: Iterable[str], extension: Extension, *, change: bool
) -> tuple[dict[str, Any], list[str]]:
    """The new content of each file whose limits rise, and a note for each limit that is too low.

    Without `change`, no limit rises.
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
            if change and _rises(name, path, old, extension):
                holder[key], changed[name] = length, settings
                notes.append(f"{path} in {name} goes from {old:,} to {length:,}")
            else:
                notes.append(f"{path} in {name} stays at {old:,}; raise it if it is in your way")
    return changed, notes


def _is_settings(name: str) -> bool:
    return name in _INPUT_LIMITS or (name.endswith(".json") and "config" in name)


def _rises(name: str, path: str, old: float, extension: Extension) -> bool:
    if (name, path) == _OUTPUT_LIMIT:
        return old >= (extension.before.trained_length or extension.length)
    return path in _INPUT_LIMITS.get(name, ())


def _limits(settings: Any, prefix: str) -> Iterator[tuple[str, dict[str, Any], str]]:
    """The dotted path of each limit, the dict that holds it, and its key there."""
    for key, value in settings.items() if isinstance(settings, dict) else ():
        if key in _LIKE_A_LIMIT and type(value) in (int, float) and value > 0:
            yield prefix + key, settings, key
        # The keys of a vocabulary are words, and may be any.
        elif key != "vocab":
            yield from _limits(value, f"{prefix}{key}.")
