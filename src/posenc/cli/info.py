"""`posenc info`."""

import platform
import sys

import posenc
from posenc._extras import EXTRAS
from posenc._kernels import cpu, gpu
from posenc.cli.output import JsonFlag, print_json, print_line


def command(as_json: JsonFlag = False) -> None:
    """Show the version, the kernels, the threads and the optional packages."""
    kernel, available, threads = cpu.kernel_name(), cpu.available(), cpu.thread_limit()
    versions = {package: _version(package) for package in EXTRAS}
    gpu_kernel, gpu_fault = _gpu_kernel()
    report = {
        "version": posenc.__version__,
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "numpy": _version("numpy"),
        "kernel": kernel,
        "available_kernels": list(available),
        "gpu_kernel": gpu_kernel,
        "gpu_kernel_fault": gpu_fault,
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
    if gpu_kernel == "triton":
        gpu_kernel += f" {sys.modules['triton'].__version__}"
        gpu_kernel += ", in its interpreter" * gpu.is_interpreted()
    elif gpu_fault:
        gpu_kernel += f", because Triton's cannot be used: {gpu_fault}"
    else:
        gpu_kernel += " (POSENC_GPU_KERNEL=triton chooses the fused one)"
    lines = {
        "posenc": posenc.__version__,
        "python": f"{report['python']} on {report['platform']}",
        "numpy": report["numpy"],
        "kernel": kernel,
        "gpu kernel": gpu_kernel,
        "threads": threads,
    }
    for package, version in versions.items():
        lines[package] = version or f"not installed (the extra posenc[{EXTRAS[package]}])"
    width = max(map(len, lines))
    print_line(*(f"{name:<{width}}  {text}" for name, text in lines.items()))


def _gpu_kernel() -> tuple[str, str | None]:
    """The path that a GPU's tensors take, and why it is not the chosen one, if it is not."""
    if gpu.kernel_name() == "array":
        return "array", None
    if _version("torch") is None:
        return "array", "torch is not installed"
    from posenc._kernels.gpu.devices import first_fault

    fault = first_fault()
    return ("array", fault) if fault else ("triton", None)


def _version(package: str) -> str | None:
    """A package's version, found without importing it."""
    # Imported here because it is slow, and only this command needs it.
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
