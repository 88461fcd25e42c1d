"""Builds the native kernel. POSENC_BUILD_NATIVE is auto (the default), require or off."""

import os
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

MODE = os.environ.get("POSENC_BUILD_NATIVE", "auto")
if MODE not in ("auto", "require", "off"):
    sys.exit(f"POSENC_BUILD_NATIVE is {MODE!r}; set it to auto, require or off")

SOURCES = Path("src/posenc/_kernels/cpu")
# A free-threaded Python has no stable ABI.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")

UNIX_FLAGS = ["-std=c11", "-O3", "-fno-fast-math", "-ffp-contract=off", "-fvisibility=hidden"]
MSVC_FLAGS = ["/std:c11", "/O2", "/fp:precise"]
MSVC_INSTRUCTION_SETS = {"isa_avx2.c": "/arch:AVX2", "isa_avx512.c": "/arch:AVX512"}


class BuildKernel(build_ext):
    def build_extension(self, extension: Extension) -> None:
        if self.compiler.compiler_type == "msvc":
            extension.extra_compile_args = MSVC_FLAGS
            if self.plat_name == "win-amd64":
                self._compile_instruction_sets(extension)
        else:
            extension.extra_compile_args = [*UNIX_FLAGS, "-pthread"]
            extension.extra_link_args = ["-pthread"]
            extension.libraries = ["m"]
        super().build_extension(extension)

    def _compile_instruction_sets(self, extension: Extension) -> None:
        for name, flag in MSVC_INSTRUCTION_SETS.items():
            source = (SOURCES / name).as_posix()
            extension.sources.remove(source)
            extension.extra_objects += self.compiler.compile(
                [source], output_dir=self.build_temp, extra_postargs=[*MSVC_FLAGS, flag]
            )


kernel = Extension(
    "posenc._kernels.cpu._kernel",
    sources=sorted(path.as_posix() for path in SOURCES.glob("*.c")),
    depends=sorted(path.as_posix() for path in SOURCES.glob("*.h")),
    define_macros=[("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else [],
    py_limited_api=STABLE_ABI,
    optional=MODE == "auto",
)

setup(
    ext_modules=[] if MODE == "off" else [kernel],
    cmdclass={"build_ext": BuildKernel},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {},
)
