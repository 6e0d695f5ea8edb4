"""One comparison, in a process of its own. Its module has a `HEADER`, and `rows(smoke)` to measure the rest."""

import importlib
import os
import shutil
import sys
import time
import warnings
from importlib import metadata, util
from typing import NamedTuple

from benchmarks.manual import ROOT, measured_here, write_table

PAGE = ROOT / "docs" / "performance.md"


class Part(NamedTuple):
    packages: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    on_one_core: bool = True
    environment: tuple[tuple[str, str], ...] = ()


_AVX2 = (
    ("NUMBA_CPU_NAME", "haswell"),
    ("NUMBA_CPU_FEATURES", "+avx,+avx2,+fma,+bmi,+bmi2"),
    ("XLA_FLAGS", "--xla_cpu_max_isa=AVX2"),
    ("ONEDNN_MAX_CPU_ISA", "AVX2"),
)
PARTS = {
    "defaults": Part(packages=("catboost",)),
    "large": Part(programs=("git", "tar")),
    "cold": Part(programs=("git", "tar")),
    "gradients": Part(packages=("jax",)),
    "avx2": Part(packages=("jax",), environment=_AVX2),
    "nuts": Part(packages=("jax", "numpyro")),
    "training": Part(packages=("jax", "torch", "sklearn"), programs=("c++",)),  # torch.compile calls a compiler
    "pursuit": Part(programs=("Rscript",)),
    "scaling": Part(),
    "threads": Part(on_one_core=False),
    "harness": Part(on_one_core=False),
    "commands": Part(programs=("git", "tar")),
}


def _provenance(part: Part, measured: str) -> str:
    from benchmarks.peers.measure import peak_flops
    from esl11bench.kernels.jit.processor import CPU_NAME, LANES

    distributions = metadata.packages_distributions()
    names = [distributions[package][0] for package in ("numba", *part.packages)]
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in names)
    core = f"{CPU_NAME}, {LANES} lanes, peak {peak_flops() / 1e9:.0f} GFLOP/s a core"
    return f"{measured} ({core}); {versions}."


def _measure(name: str, smoke: bool) -> str:
    """The table, in Markdown. Rows are printed as they come."""
    module = importlib.import_module(f"benchmarks.peers.{name}")
    warnings.simplefilter("ignore")
    measured = measured_here()
    lines = [f"| {' | '.join(module.HEADER)} |", "|---|---|" + "--:|" * (len(module.HEADER) - 2)]
    print(*lines, sep="\n", flush=True)
    for row in module.rows(smoke):
        lines.append(f"| {' | '.join(row)} |")
        print(lines[-1], flush=True)
    return "\n".join([*lines, "", _provenance(PARTS[name], measured)])


def run(name: str, smoke: bool) -> None:
    part = PARTS[name]
    absent = [package for package in part.packages if not util.find_spec(package)]
    absent += [program for program in part.programs if not shutil.which(program)]
    if absent:
        sys.exit(f"{name} needs {' and '.join(absent)}.")
    if part.on_one_core and hasattr(os, "sched_setaffinity"):  # before any library starts a thread
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    from esl11bench import InputError

    start = time.monotonic()
    try:
        table = _measure(name, smoke)
    except InputError as error:  # a data set is absent
        sys.exit(str(error))
    if not smoke:
        write_table(PAGE, name, table)
    print(f"{name} took {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    run(sys.argv[1], smoke=sys.argv[2] == "smoke")
