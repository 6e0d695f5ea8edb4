"""Run the comparisons, each in its own process, and write their tables into docs/performance.md.

Example: python -m benchmarks.peers gradients nuts
"""

import argparse
import os
import subprocess
import sys

from benchmarks.peers.part import PARTS

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--smoke", action="store_true", help="only see that they run, at tiny sizes, and write nothing")
    options = parser.parse_args()
    for name in options.parts:
        if name not in PARTS:
            parser.error(f"there is no part {name}")
    failed = []
    for name in options.parts or PARTS:
        print(f"\n{name}", flush=True)
        command = [sys.executable, "-m", "benchmarks.peers.part", name, "smoke" if options.smoke else "measure"]
        if subprocess.run(command, env=os.environ | _ONE_THREAD | dict(PARTS[name].environment)).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"Not measured: {', '.join(failed)}. The page keeps what it had for them.")


if __name__ == "__main__":
    main()
