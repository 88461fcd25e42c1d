"""Judging the results: which method is best, and whether to use it."""

import math
from collections.abc import Iterator
from typing import Any

UNEXTENDED, WINDOW, EXTENDED = "unextended", "window", "extended"
# A difference counts only if it is more than this many standard errors.
STANDARD_ERRORS = 3

Results = dict[str, dict[str, Any]]


def methods_in(results: Results) -> list[str]:
    """The names of the methods, from the lowest perplexity beyond the window to the highest."""
    names = [name for name in results if name not in (UNEXTENDED, WINDOW)]
    return sorted(names, key=lambda name: results[name]["long_perplexity"])


def keys_found(result: dict[str, Any], length: int | str, rounds: int) -> tuple[int, int]:
    """The number of keys that a model found at one length, and the number that it was asked."""
    rates = [rate for rate in result["passkey"].get(str(length), {}).values() if rate is not None]
    return round(sum(rates) * rounds), len(rates) * rounds


def recommend(results: Results) -> str:
    """Name the simplest choice that no other has been shown to improve on."""

    def improves(name: str, other: str) -> bool:
        if other in results[name]["beats"]:
            return True
        return name not in results[other]["beats"] and _recalls_more(results, name, other)

    choice = UNEXTENDED if improves(UNEXTENDED, WINDOW) else WINDOW
    return next(
        (name for name in methods_in(results) if improves(name, choice) and improves(name, WINDOW)),
        choice,
    )


def findings(report: dict[str, Any]) -> Iterator[str]:
    """Yield the sentences that explain the recommendation, which is the last of them."""
    results, best, choice = report["results"], report["best"], report["recommended"]
    shown = best if choice in (UNEXTENDED, WINDOW) and best else choice
    yield from _on_perplexity(report, UNEXTENDED if shown == WINDOW else shown)
    if best:
        yield _on_short_inputs(results, shown, report["trained_length"])
    yield from _on_passkey(report)
    if choice == WINDOW:
        advice = f"keep the unextended model, with a sliding window of {report['window']:,} tokens"
    elif choice == UNEXTENDED:
        advice = "use the unextended model as it is"
    else:
        advice = "use the extended model" if choice == EXTENDED else f"extend with {choice}"
        if WINDOW not in results[choice]["beats"]:
            advice += ", if you need it to recall what lies outside the window"
    yield f"Recommendation: {advice}."


def _recalls_more(results: Results, name: str, other: str) -> bool:
    """Whether a model finds most of the keys outside the window, and clearly more than another."""
    far, theirs = results[name]["far_keys"], results[other]["far_keys"]["found"]
    # The window cannot see these keys, so its count has no noise. Any other is a count of chances.
    noise = 1 if other == WINDOW else STANDARD_ERRORS * math.sqrt(far["found"] + theirs)
    return bool(2 * far["found"] > far["asked"] and far["found"] - theirs > noise)


def _label(name: str) -> str:
    return f"the {name} model" if name in (UNEXTENDED, EXTENDED) else name


def _on_perplexity(report: dict[str, Any], name: str) -> Iterator[str]:
    results = report["results"]
    result, window, methods = results[name], results[WINDOW], methods_in(results)
    if methods and not any(WINDOW in results[method]["beats"] for method in methods):
        yield "No method beats the sliding window in perplexity."
    if result["long_perplexity"] is None:
        return
    if WINDOW in result["beats"]:
        relation = "beats the window"
    elif name in window["beats"]:
        relation = "is worse than the window"
    else:
        relation = "differs from the window by no more than the noise, which --rounds lowers"
    yield (
        f"Past {report['window']:,} tokens, {_label(name)} {relation}: "
        f"{number(result['long_perplexity'])} against {number(window['long_perplexity'])}."
    )
    rivals = [UNEXTENDED] * (results[UNEXTENDED]["long_perplexity"] is not None) + methods
    if close := [other for other in rivals if other != name and other not in result["beats"]]:
        yield f"This sample does not show it to be better than {' or '.join(map(_label, close))}."


def _on_short_inputs(results: Results, name: str, trained: int) -> str:
    before, after = (results[each]["short_perplexity"] for each in (UNEXTENDED, name))
    start = f"On inputs of {trained:,} tokens, {_label(name)}"
    if results[name]["worse_on_short"]:
        return f"{start} raises the perplexity from {number(before)} to {number(after)}."
    return f"{start} shows no cost beyond the noise: {number(after)} against {number(before)}."


def _on_passkey(report: dict[str, Any]) -> Iterator[str]:
    results = report["results"]
    found, asked = keys_found(results[UNEXTENDED], report["window"], report["rounds"])
    if asked and 2 * found <= asked:
        yield (
            f"The model fails the passkey even unextended: it finds {found} of {asked} keys at "
            f"{report['window']:,} tokens, so a miss at a greater length says little."
        )
    for name in (UNEXTENDED, *methods_in(results)):
        far = results[name]["far_keys"]
        if far["found"] or (far["asked"] and name == report["best"]):
            yield (
                f"Of {far['asked']} keys that lie outside the window, {_label(name)} finds "
                f"{far['found'] or 'none'}."
            )


def number(perplexity: float) -> str:
    """Format a perplexity."""
    return f"{perplexity:.2f}" if perplexity < 1e5 else f"{perplexity:.1e}"
