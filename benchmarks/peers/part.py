"""One comparison, in a process of its own. Its module has a `HEADER`, and `rows(smoke)` to measure the rest."""

import importlib
import os
import shutil
import sys
import time
import warnings
from importlib import metadata, util
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"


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


def _provenance(part: Part) -> str:
    from benchmarks.peers.measure import peak_flops
    from esl11bench.harness.execution.machine import machine
    from esl11bench.kernels.jit.processor import CPU_NAME, LANES

    distributions = metadata.packages_distributions()
    names = [distributions[package][0] for package in ("numba", *part.packages)]
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in names)
    core = f"{CPU_NAME}, {LANES} lanes, peak {peak_flops() / 1e9:.0f} GFLOP/s a core"
    processor, _, _ = machine().partition(", host")
    return f"{processor} ({core}); {versions}."


def _measure(name: str, smoke: bool) -> str:
    """The table, in Markdown. Rows are printed as they come."""
    module = importlib.import_module(f"benchmarks.peers.{name}")
    warnings.simplefilter("ignore")
    lines = [f"| {' | '.join(module.HEADER)} |", "|---|---|" + "--:|" * (len(module.HEADER) - 2)]
    print(*lines, sep="\n", flush=True)
    for row in module.rows(smoke):
        lines.append(f"| {' | '.join(row)} |")
        print(lines[-1], flush=True)
    return "\n".join([*lines, "", _provenance(PARTS[name])])


def with_table(page: str, name: str, table: str) -> str:
    """The page, with this table between the part's two marks."""
    mark = f"<!-- {name} -->\n"
    start = page.index(mark) + len(mark)
    end = page.index("<!-- end -->", start)
    return f"{page[:start]}{table}\n{page[end:]}"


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
        PAGE.write_text(with_table(PAGE.read_text("utf-8"), name, table), "utf-8")
    print(f"{name} took {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    run(sys.argv[1], smoke=sys.argv[2] == "smoke")
