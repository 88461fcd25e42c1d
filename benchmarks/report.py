"""Turns results into the tables of docs/performance.md. The prose is in page.md."""

import platform
import re
from importlib.metadata import version
from pathlib import Path
from string import Template

from benchmarks.goals import GOALS, PEERS, Goal, speedup
from benchmarks.groups import MEASUREMENTS
from posenc._kernels import cpu

PACKAGES = ["numpy", "torch", "jax", "transformers", "onnxruntime"]


def markdown(header: list[str], rows: list[list[str]], align: str = "--:") -> str:
    rule = ["---"] + [align] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}" if value >= 3 else f"{value:.2f}"


def comparison(cases: dict) -> str:
    """Microseconds, and beside each other contender its time over posenc's."""
    names = list(dict.fromkeys(name for times in cases.values() for name in times))

    def cell(times: dict, name: str) -> str:
        if name not in times:
            return ""
        ratio = "" if name == "posenc" else f" ({number(speedup(times, name))}×)"
        return number(1e6 * times[name]) + ratio

    rows = [[case, *(cell(times, name) for name in names)] for case, times in cases.items()]
    return markdown(["µs", *names], rows)


def limited(results: dict) -> str:
    rows = []
    for group, title in [("tables", "table"), ("rope", "RoPE")]:
        for case in results[group]:
            row = [f"{title}, {case}"]
            for limit in ("avx2", "one-thread"):
                times = results[f"{group}:{limit}"][case]
                row += [number(1e6 * times["posenc"]), f"{number(speedup(times, PEERS))}×"]
            rows.append(row)
    header = [
        "",
        "AVX2, µs",
        "against the fastest peer",
        "one thread, µs",
        "against the fastest peer",
    ]
    return markdown(header, rows)


def goals(results: dict, wanted: list[Goal] = GOALS) -> str:
    rows = []
    for goal in wanted:
        if goal.group in results and (values := goal.values(results)):
            span = " to ".join(dict.fromkeys(map(number, (min(values), max(values)))))
            rows.append([goal.work, goal.measure, span, goal.verdict(results)])
    return markdown(["Work", "Measure", "Measured", "Target"], rows, "---")


def sweep(kinds: dict) -> str:
    rows = []
    for kind, costs in kinds.items():
        slow = [f"{name} ({number(cost)}×)" for name, cost in costs.items() if cost > 3]
        rows.append([kind, str(len(costs)), "; ".join(slow)])
    return markdown(["Call", "Inputs tried", "Those over 3×"], rows, "---")


def commands(cases: dict) -> str:
    rows = []
    for command, case in cases.items():
        sizes = [f"{case[key] / 1e6:,.0f}" if case[key] else "" for key in ("peak", "output")]
        rows.append([f"`posenc {command}`", f"{case['seconds']:.1f}", *sizes])
    return markdown(["", "CPU time, s", "peak memory, MB", "file written, MB"], rows)


def memory(cases: dict) -> str:
    rows = []
    for name, case in cases.items():
        sizes = [f"{case[key] / 1e6:,.1f}" for key in ("output", "peak")]
        rows.append([name, *sizes, number(case["output"] / case["seconds"] / 1e9)])
    return markdown(["", "output, MB", "rise in peak memory, MB", "GB written per second"], rows)


def generation(report: dict) -> str:
    rows = []
    for phase in ("prefill", "decoding"):
        rates, (low, high) = report[phase], report[phase]["speedup_range"]
        ratio = f"{rates['speedup']:.2f}× ({low:.2f} to {high:.2f})"
        rows.append([phase, f"{rates['stock']:,.1f}", f"{rates['patched']:,.1f}", ratio])
    return markdown(["tokens per second", "stock", "patched", "ratio (range of rounds)"], rows)


def machine() -> str:
    info = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    model = re.search(r"model name\s*: (.*)", info)
    packages = ", ".join(f"{name} {version(name).partition('+')[0]}" for name in PACKAGES)
    return (
        f"{model[1] if model else platform.machine()}, {cpu.thread_limit()} threads, the "
        f"{cpu.kernel_name()} kernel, {platform.system()}, Python {platform.python_version()}, "
        f"{packages}"
    )


def page(results: dict) -> str:
    compiled = {
        kind: comparison({case: t for case, t in results["compiled"].items() if kind in case})
        for kind in ("torch", "jax")
    }
    return Template(Path(__file__).with_name("page.md").read_text()).substitute(
        {
            re.sub(r"\W", "_", group): comparison(cases)
            for group, cases in results.items()
            if group not in MEASUREMENTS
        },
        **compiled,
        machine=machine(),
        goals=goals(results),
        limited=limited(results),
        memory=memory(results["memory"]),
        sweep=sweep(results["sweep"]),
        commands=commands(results["commands"]),
        generation=generation(results["generation"]),
        redraw=number(results["explorer"]["redraw_ms"]),
        imported=number(results["import_time"]["posenc_ms"]),
        values=f"{results['rounding']['values']:,}",
        decided=f"{results['rounding']['decided_by_mpfr']:,}",
        wrong=f"{results['rounding']['wrong']:,}",
        kernels=", ".join(results["rounding"]["kernels"]),
    )
