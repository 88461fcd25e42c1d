"""Opening a causal model with transformers: its config first, and its weights last."""

import contextlib
import copy
import functools
import sys
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from transformers.utils import logging

from posenc._errors import InvalidValueError
from posenc.checkpoints.extension.folder import has_weights
from posenc.checkpoints.model import first_few
from posenc.checkpoints.read import read_config
from posenc.checkpoints.source import resolve


class Checkpoint:
    """A causal language model in a folder or on the hub. Making one reads only its config.

    Attributes:
        name: What the user typed.
        source: Where the model is.
        positions: What posenc reads from the config.
        config: The transformers config.
    """

    def __init__(self, name: str) -> None:
        self.name, self.source = name, resolve(name)
        if self.source.kind == "gguf":
            raise InvalidValueError(
                f"{name} is a GGUF file, which measure does not run; give the folder or the hub id "
                "of the model that it was converted from"
            )
        path, hub = self.source.config_path(), self.source.hub
        self.positions = read_config(self.source)
        if not (hub or has_weights(path)):
            raise InvalidValueError(
                f"{name} comes with no weights; give a model's folder, such as one that "
                "`posenc extend -o FOLDER` wrote, or a hub id"
            )
        self._place = hub.repository if hub else str(path.parent)
        self._options: dict[str, Any] = {"trust_remote_code": False}
        if hub:
            self._options |= {"revision": hub._commit, "subfolder": hub.subfolder}
        self.config = self._read(transformers.AutoConfig, "config")
        self._check_config()

    @functools.cached_property
    def tokenizer(self) -> Any:
        tokenizer = self._read(transformers.AutoTokenizer, "tokenizer")
        # Without a tokenizer's files, transformers makes one that has only special tokens.
        if not set(tokenizer.get_vocab()) - set(tokenizer.all_special_tokens):
            raise InvalidValueError(f"{self.name} has no tokenizer; save one beside its weights")
        return tokenizer

    @functools.cached_property
    def outline(self) -> Any:
        """The model on the meta device, which has the shape of each weight and takes no memory."""
        with self._explaining("config"), torch.device("meta"):
            return transformers.AutoModelForCausalLM.from_config(copy.deepcopy(self.config))

    @property
    def stored_dtype(self) -> torch.dtype:
        return self.config.dtype or torch.float32

    def dtype_on(self, device: torch.device) -> torch.dtype:
        """The dtype to run in. Most CPUs are many times slower in half precision."""
        return torch.float32 if device.type == "cpu" else self.stored_dtype

    def load(self, device: torch.device) -> Any:
        """Load the weights, and refuse a model that transformers had to fill with random ones."""
        model, loading = self._read(
            transformers.AutoModelForCausalLM,
            "weights",
            dtype=self.dtype_on(device),
            output_loading_info=True,
        )
        if missing := sorted(loading["missing_keys"]):
            raise InvalidValueError(
                f"{self.name} lacks weights that {type(model).__name__} needs "
                f"({first_few(missing)}); give a model that was trained to predict the next token"
            )
        return model.to(device).eval()

    def _check_config(self) -> None:
        config, kind = self.config, type(self.config)
        text = config.get_text_config()
        # transformers has a causal class for BERT and its kin, which looks ahead unless the config
        # says that it is a decoder.
        is_encoder = kind in transformers.MODEL_FOR_MASKED_LM_MAPPING and not (
            getattr(config, "is_decoder", False) or getattr(config, "causal", False)
        )
        looks_ahead = getattr(text, "use_bidirectional_attention", None) in (True, "all")
        if config.is_encoder_decoder:
            what = "an encoder-decoder"
        elif is_encoder or looks_ahead:
            what = "an encoder"
        elif kind not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            what = "another kind of model"
        elif getattr(config, "quantization_config", None):
            raise InvalidValueError(
                f"{self.name} is quantised, which measure does not run; give the model that it "
                "was made from"
            )
        else:
            return
        raise InvalidValueError(
            f"{self.name} is {what} ({config.model_type}), not a causal language model; give one "
            "that predicts the next token, such as GPT-2 or Llama"
        )

    def _read(self, auto_class: Any, part: str, **options: Any) -> Any:
        with self._explaining(part):
            return auto_class.from_pretrained(self._place, **self._options, **options)

    @contextlib.contextmanager
    def _explaining(self, part: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The errors of transformers and its readers share no base.
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise InvalidValueError(
                f"transformers {transformers.__version__} cannot load the {part} of {self.name}: "
                f"{cause}"
            ) from error


@contextlib.contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide the warnings about long inputs, which are the point here, and the bars in a log."""
    verbosity = logging.get_verbosity()
    hides_bars = logging.is_progress_bar_enabled() and not (sys.stderr and sys.stderr.isatty())
    with contextlib.ExitStack() as restore:
        restore.callback(logging.set_verbosity, verbosity)
        logging.set_verbosity_error()
        if hides_bars:
            restore.callback(logging.enable_progress_bar)
            logging.disable_progress_bar()
        yield
