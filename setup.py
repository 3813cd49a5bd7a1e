"""Builds the Cython extensions. Everything else is in pyproject.toml."""

import os
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

CHECKED = "HDSTATS_BOUNDSCHECK" in os.environ  # for .ci/hardened


class BuildWithOpenMP(build_ext):
    """Uses OpenMP where the compiler has it; without it the parallel loops run serially."""

    def build_extensions(self) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        openmp = ["/openmp"] if msvc else ["-fopenmp"]
        if "HDSTATS_NO_OPENMP" in os.environ or not self.accepts(openmp):
            openmp = []
        for extension in self.extensions:
            extension.extra_compile_args += openmp + (
                [] if msvc else ["-O1" if CHECKED else "-O3", "-g0", "-fno-math-errno"]
            )
            extension.extra_link_args += [] if msvc else openmp
        self.parallel = os.cpu_count()
        super().build_extensions()

    def accepts(self, flags: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text("#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n")
            try:
                objects = self.compiler.compile([str(source)], output_dir=folder, extra_postargs=flags)
                self.compiler.link_executable(objects, "probe", output_dir=folder, extra_postargs=flags)
            except (CompileError, LinkError):
                return False
        return True


if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(
        ext_modules=cythonize(
            [
                Extension("hdstats._core.*", ["hdstats/_core/*.pyx"], include_dirs=["hdstats/_core"]),
                Extension("hdstats._core._cython", ["build/_cython.c"]),
            ],
            shared_utility_qualified_name="hdstats._core._cython",  # Cython's own helpers, compiled once
            build_dir="build",
            nthreads=os.cpu_count(),
            compiler_directives={
                "language_level": 3,
                "boundscheck": CHECKED,
                "wraparound": False,
                "initializedcheck": False,
                "cdivision": True,
                "auto_pickle": False,
            },
        ),
        cmdclass={"build_ext": BuildWithOpenMP},
    )
