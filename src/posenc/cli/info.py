"""`posenc info`."""

import platform

import posenc
from posenc._extras import EXTRAS
from posenc._kernels import cpu
from posenc.cli.output import JsonFlag, print_json, print_line


def command(as_json: JsonFlag = False) -> None:
    """Show the version, the kernel, the threads and the optional packages."""
    kernel, available, threads = cpu.kernel_name(), cpu.available(), cpu.thread_limit()
    versions = {package: _version(package) for package in EXTRAS}
    report = {
        "version": posenc.__version__,
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "numpy": _version("numpy"),
        "kernel": kernel,
        "available_kernels": list(available),
        "threads": threads,
        "packages": versions,
    }
    if as_json:
        print_json(report)
        return
    if not available:
        kernel += (
            ": the native kernel was not built, so posenc is slower; "
            "install a C compiler and reinstall posenc"
        )
    elif kernel == "array":
        kernel += f", chosen by POSENC_KERNEL (native: {', '.join(available)})"
    else:
        kernel += f" (native: {', '.join(available)})"
    lines = {
        "posenc": posenc.__version__,
        "python": f"{report['python']} on {report['platform']}",
        "numpy": report["numpy"],
        "kernel": kernel,
        "threads": threads,
    }
    for package, version in versions.items():
        lines[package] = version or f"not installed (the extra posenc[{EXTRAS[package]}])"
    width = max(map(len, lines))
    print_line(*(f"{name:<{width}}  {text}" for name, text in lines.items()))


def _version(package: str) -> str | None:
    """A package's version, found without importing it."""
    # Imported here because it is slow, and only this command needs it.
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
