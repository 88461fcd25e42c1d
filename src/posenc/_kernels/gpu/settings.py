"""The settings that choose the GPU kernel. They are read in each call, and import nothing."""

import os

from posenc._errors import InvalidValueError

OPTIONS = ("array", "triton")


def kernel_name() -> str:
    """The path that tensors on a GPU are to take. Triton's has yet to be run on one."""
    name = os.environ.get("POSENC_GPU_KERNEL", "").strip().lower() or "array"
    if name not in OPTIONS:
        raise InvalidValueError(
            f"POSENC_GPU_KERNEL is {name!r}; set it to {' or '.join(OPTIONS)}, or unset it"
        )
    return name


def is_interpreted() -> bool:
    """Whether the kernel runs in Triton's interpreter, and so takes CPU tensors too."""
    return os.environ.get("TRITON_INTERPRET", "0") == "1" and kernel_name() == "triton"
