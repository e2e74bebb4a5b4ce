"""Builds each package's ``_core.pyx`` once for every instruction set of the target CPU.

SRCL_BUILD_ISAS=avx2   builds only the listed sets (comma-separated), for quick local builds.
SRCL_SANITIZE=1        adds AddressSanitizer, UBSan and Cython's bounds checks.
"""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PACKAGES = ("srcl", "kpca_nlm")
SANITIZE = os.environ.get("SRCL_SANITIZE") == "1"
GENERATED = Path("build", "cython-sanitized" if SANITIZE else "cython")
RUNTIME = Path("srcl", "_runtime")

AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]
GNU_ISA_FLAGS = {"baseline": [], "avx2": AVX2, "avx512": [*AVX512, "-mprefer-vector-width=512"]}
MSVC_ISA_FLAGS = {"baseline": [], "avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}
GNU_FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math"]
COMPILER_FLAGS = {
    "gcc": GNU_FLAGS,
    # Clang fuses a multiply and an add only within one expression unless told otherwise.
    "clang": [*GNU_FLAGS, "-ffp-contract=fast", "-Wno-unreachable-code"],
    "msvc": ["/O2", "/fp:precise"],
}
SANITIZER_FLAGS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def target_isas() -> list[str]:
    platform = sysconfig.get_platform()
    architectures = os.environ.get("ARCHFLAGS", "").replace("-arch", "").split() or [platform]
    if not all(name.endswith(("x86_64", "amd64")) for name in architectures):
        return ["baseline"]
    return os.environ.get("SRCL_BUILD_ISAS", ",".join(GNU_ISA_FLAGS)).split(",")


def kernel_extension(package: str, isa: str) -> Extension:
    # A compiled module takes its name from its source file, so each set needs a file of its own.
    source = GENERATED / f"{package}_core_{isa}.pyx"
    if not source.exists():
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text(f'include "{package}/_core.pyx"\n')
    headers = [*RUNTIME.glob("*.h"), *Path(package, "_kernels").glob("*.h")]
    return Extension(
        f"{package}._core_{isa}",
        [source.as_posix()],
        include_dirs=[RUNTIME.as_posix(), f"{package}/_kernels"],
        depends=[header.as_posix() for header in headers],
    )


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()
        self.force = self.force or SANITIZE

    def compiler_family(self) -> str:
        if self.compiler.compiler_type == "msvc":
            return "msvc"
        is_apple = sysconfig.get_platform().startswith("macosx")
        return "clang" if is_apple or "clang" in self.compiler.compiler_so[0] else "gcc"

    def build_extension(self, ext: Extension) -> None:
        family = self.compiler_family()
        isa_flags = MSVC_ISA_FLAGS if family == "msvc" else GNU_ISA_FLAGS
        isa = ext.name.rpartition("_")[2]
        ext.extra_compile_args = COMPILER_FLAGS[family] + isa_flags.get(isa, [])
        if SANITIZE:
            ext.extra_compile_args += [*SANITIZER_FLAGS, "-O1", "-g1", "-fno-wrapv"]
            ext.extra_link_args = SANITIZER_FLAGS
        super().build_extension(ext)


def extensions() -> list[Extension]:
    cpu = Extension("srcl._runtime._cpu", [(RUNTIME / "_cpu.pyx").as_posix()])
    kernels = [kernel_extension(package, isa) for package in PACKAGES for isa in target_isas()]
    directives = {
        "language_level": 3,
        "boundscheck": SANITIZE,
        "initializedcheck": SANITIZE,
        "wraparound": False,
        "cdivision": True,
        "auto_pickle": False,
    }
    return cythonize(
        [cpu, *kernels],
        build_dir=GENERATED.as_posix(),
        include_path=["."],
        compiler_directives=directives,
    )


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildKernels})
