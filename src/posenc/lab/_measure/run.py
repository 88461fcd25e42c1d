"""Running the whole comparison. Everything that can be refused is, before the weights load."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from posenc._errors import InvalidValueError, TooLargeError
from posenc.lab._measure import summary, verdict
from posenc.lab._measure.checkpoint import Checkpoint, quiet_transformers
from posenc.lab._measure.memory import check_memory, choose_device
from posenc.lab._measure.methods import Methods, has_no_limit, reach
from posenc.lab._measure.passages import cut_passages
from posenc.lab._measure.passkey import make_prompts
from posenc.lab._measure.scoring import check_scoring
from posenc.lab._measure.trials import Outcome, Trials
from posenc.lab._measure.verdict import EXTENDED, UNEXTENDED, WINDOW
from posenc.lab.experiments import StartProgress

_PASSAGES_PER_ROUND = 3
_PROBE_LENGTH = 16
# In Python's help topics, about 1% of the tokens of a passage are repeated.
_MOST_REPEATED = 0.2


@quiet_transformers()
def measure(
    model: str,
    length: int,
    *,
    names: Sequence[str],
    against: str | None,
    trained_length: int | None,
    text: str,
    text_name: str,
    rounds: int,
    seed: int,
    progress: StartProgress,
) -> dict[str, Any]:
    """Compare a model under each method with the baselines, and return the report as JSON data.

    If `against` is given, the baselines and the methods in `names` are of that original, and
    `model` is measured as it is.
    """
    extended = None if against is None else Checkpoint(model)
    original = Checkpoint(model if against is None else against)
    notes = list(_check_pair(extended, original, length)) if extended else []
    methods = Methods(original, length, trained_length)
    if names or not extended:
        methods.choose(names)
    device = choose_device()
    for checkpoint in filter(None, (original, extended)):
        check_memory(checkpoint, length, device)

    def make_trials(checkpoint: Checkpoint) -> Trials:
        tokenizer, count = checkpoint.tokenizer, _PASSAGES_PER_ROUND * rounds
        passages = cut_passages(tokenizer, text, text_name, length, count, seed)
        lengths = sorted({methods.window, max(methods.window, length // 2), length})
        prompts = make_prompts(tokenizer, passages.prefix, lengths, rounds, seed)
        trials = Trials(passages, prompts, methods.trained, methods.window, length)
        _check_vocabulary(checkpoint, trials)
        return trials

    trials = make_trials(original)
    if extended and make_trials(extended) != trials:
        raise InvalidValueError(
            f"{model} and {against} have different tokenizers, so their perplexities cannot be "
            "compared; give --against the model that it was extended from"
        )
    try:
        outcomes = _run(original, extended, methods, trials, device, progress)
    except torch.OutOfMemoryError:
        raise TooLargeError(
            f"the GPU ran out of memory at --length {length:,}; give a smaller --length"
        ) from None

    results = summary.summarize(outcomes, trials)
    best, choice = next(iter(verdict.methods_in(results)), None), verdict.recommend(results)
    written = best if choice in (UNEXTENDED, WINDOW) else choice
    report = {
        "model": model,
        "against": against,
        "length": length,
        "trained_length": methods.trained,
        "window": methods.window,
        "text": {"name": text_name, "starts": trials.passages.starts},
        "rounds": rounds,
        "seed": seed,
        "device": device.type,
        "dtype": str(original.dtype_on(device)).removeprefix("torch."),
        "positions": summary.bin_edges(methods.window, length),
        "results": results,
        "best": best,
        "recommended": choice,
        "command": methods.command(written) if written in methods.plans else None,
        "notes": list(dict.fromkeys([*notes, *methods.notes, *_notes(trials, results, rounds)])),
    }
    return report | {"findings": list(verdict.findings(report))}


def _run(
    original: Checkpoint,
    extended: Checkpoint | None,
    methods: Methods,
    trials: Trials,
    device: torch.device,
    progress: StartProgress,
) -> dict[str, Outcome]:
    def load(checkpoint: Checkpoint) -> Any:
        model = checkpoint.load(device)
        probe = trials.passages.inputs[0][: min(_PROBE_LENGTH, trials.window)]
        check_scoring(model, probe, checkpoint.name)
        return model

    length = trials.length
    limit = length if has_no_limit(original) else trials.window
    others = [plan.after for plan in methods.plans.values()]
    others += [extended.positions] if extended else []
    total = trials.whole_cost(original.positions, limit) + trials.windowed_cost()
    total += sum(trials.whole_cost(positions, length) for positions in others)
    # One model is in memory at a time. The extended one is first, being likelier to fail to load.
    model, last = load(extended or original), {}
    with progress("Measuring", total) as advance:
        if extended:
            last[EXTENDED] = trials.whole(model, extended.positions, length, advance)
            del model
            model = load(original)
        variants = {name: methods.apply(model, name) for name in methods.plans}
        outcomes = {UNEXTENDED: trials.whole(model, original.positions, limit, advance)}
        outcomes[WINDOW] = trials.windowed(model, outcomes[UNEXTENDED], advance)
        for name, variant in variants.items():
            outcomes[name] = trials.whole(variant, methods.plans[name].after, length, advance)
    return outcomes | last


def _check_pair(extended: Checkpoint, original: Checkpoint, length: int) -> Iterator[str]:
    """Refuse two models that are the wrong way round, and yield a note for each lesser doubt."""
    new, old = reach(extended.positions), reach(original.positions)
    if new and old and new < old:
        raise InvalidValueError(
            f"{extended.name} reaches {new:,} tokens and its original, {original.name}, reaches "
            f"{old:,}; swap them, so that --against names the original"
        )
    if new and new < length:
        if not has_no_limit(extended):
            raise InvalidValueError(
                f"--length is {length:,}, but {extended.name} reaches only {new:,}; give less, or "
                "extend it further"
            )
        yield f"{extended.name} states a length of {new:,}, and is measured past that"
    if (new, extended.positions.schemes) == (old, original.positions.schemes):
        yield f"{extended.name} is not extended: it has the same positions as {original.name}"
    if extended.config.model_type != original.config.model_type:
        yield (
            f"one model is a {extended.config.model_type} and the other a "
            f"{original.config.model_type}, so they differ in more than their positions"
        )


def _check_vocabulary(checkpoint: Checkpoint, trials: Trials) -> None:
    rows = len(checkpoint.outline.get_input_embeddings().weight)
    inputs = [*trials.passages.inputs, *(prompt.tokens for prompt in trials.prompts)]
    if (largest := max(map(max, inputs))) >= rows:
        raise InvalidValueError(
            f"the tokenizer of {checkpoint.name} gives token {largest:,}, and its model has only "
            f"{rows:,}; save the model's own tokenizer beside its weights"
        )


def _notes(trials: Trials, results: verdict.Results, rounds: int) -> Iterator[str]:
    if results[UNEXTENDED]["long_perplexity"] is None:
        yield f"the unextended model has no positions past {trials.window:,}, so it stops there"
    if (count := len(trials.passages.inputs)) < (wanted := _PASSAGES_PER_ROUND * rounds):
        yield f"the text is long enough for only {count} of the {wanted} passages"
    if (repeated := trials.passages.repeated()) > _MOST_REPEATED:
        yield (
            f"{repeated:.0%} of the text repeats what came earlier in its passage, so the "
            "perplexities measure copying; give a text that does not repeat itself"
        )
    if not trials.prompts:
        yield (
            f"the passkey was not tried: its prompt does not fit in {trials.window:,} tokens, or "
            "the tokenizer cannot spell a number"
        )
