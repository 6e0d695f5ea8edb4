"""Proof that the gate fires: plant faults in a scratch clone, and run the whole gate on each.

Run: python -m benchmarks.gate.selftest
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.gate.comparing import Verdict
from benchmarks.gate.probe import ROOT


class Plant(NamedTuple):
    title: str
    file: str
    old: str
    new: str
    verdict: Verdict
    culprit: str = ""  # a benchmark that must be among those reported
    n_runs: int = 1

    def applied_to(self, source: str) -> str:
        return source.replace(self.old, self.new, 1)


PLANTS = [
    Plant(
        "A helper in another file doubles the sparse kernel's work",
        "kernels/net/sparse.py",
        "for low in range(0, width, _VECTORS * LANES):",
        "for turn in range(2 * -(-width // (_VECTORS * LANES))):\n        low = turn // 2 * _VECTORS * LANES",
        Verdict.SLOWER,
        "Gradient.time_gradient(sparse",
    ),
    Plant(
        "BayesianNetClassifier.fit does its work twice",
        "estimators/bayesian/classifier.py",
        "    _named_priors = FOR_CLASSIFIERS\n",
        "    _named_priors = FOR_CLASSIFIERS\n\n"
        "    def fit(self, X, y, sample_weight=None):\n"
        "        super().fit(X, y, sample_weight)\n"
        "        return super().fit(X, y, sample_weight)\n",
        Verdict.SLOWER,
        "Fit.time_fit(bayesian-net",
    ),
    Plant(
        "The step size is never adapted",
        "kernels/hmc/iteration.py",
        "if adaptation.adapts_step_size:",
        "if False:",
        Verdict.SLOWER,
        "Efficiency.track_",
    ),
    Plant(
        "A kernel file does not import",
        "kernels/net/pool.py",
        '"""\n',
        '"""\n1 / 0\n',
        Verdict.BROKEN,
        "ZeroDivisionError",
    ),
    Plant("Only a comment changes", "kernels/net/pool.py", '"""\n', '"""\n# A remark.\n', Verdict.PASSED, n_runs=5),
]


def _git(clone: Path, *arguments: str) -> None:
    identity = "-c", "user.name=selftest", "-c", "user.email=selftest@example.invalid"
    subprocess.run(["git", "-C", clone, *identity, *arguments], check=True, capture_output=True)


def _commit(plant: Plant, clone: Path) -> None:
    path = clone / "esl11bench" / plant.file
    source = path.read_text()
    if plant.old not in source:
        sys.exit(f"The self-test is out of date: {plant.file} no longer holds {plant.old!r}")
    path.write_text(plant.applied_to(source))
    _git(clone, "commit", "--all", "--message", plant.title)


def _gate_is_right(plant: Plant, clone: Path) -> bool:
    start = time.monotonic()
    done = subprocess.run([sys.executable, "-m", "benchmarks.gate"], cwd=clone, capture_output=True, text=True)
    lines = done.stdout.splitlines()
    complaints = "\n".join(line for line in lines if not line.startswith(("better", "skipped")))
    is_right = done.returncode == plant.verdict and plant.culprit in complaints
    print(f"{'As expected' if is_right else 'WRONG'}, in {time.monotonic() - start:.0f} s: {plant.title}")
    print(*lines[-12:], sep="\n", end="\n\n", flush=True)
    return is_right


def main() -> None:
    n_wrong = 0
    with tempfile.TemporaryDirectory() as folder:
        clone = Path(folder)
        _git(clone, "clone", str(ROOT), ".")
        for plant in PLANTS:
            _commit(plant, clone)
            for _ in range(plant.n_runs):
                if not _gate_is_right(plant, clone):
                    n_wrong += 1
            _git(clone, "reset", "--hard", "HEAD~1")
    if n_wrong:
        sys.exit(f"The gate was wrong {n_wrong} times.")


if __name__ == "__main__":
    main()
