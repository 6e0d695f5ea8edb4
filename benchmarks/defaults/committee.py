"""Compare ways to train a member of the MNIST committees, on training images alone.

    python -m benchmarks.defaults.committee

Each variant trains on the first 40,000 training images, and is scored on the other 20,000. It takes 20 minutes.
"""

import argparse
import time
from typing import NamedTuple

from esl11bench import Distortion, load_dataset
from esl11bench.digits.nets.recipe import digit_net
from esl11bench.network import Dense, MaxPool, Network, SharedWeight

N_FITTED = 40_000
HELD_OUT = slice(N_FITTED, 60_000)
NETWORK = Network(
    (28, 28),
    [
        SharedWeight(20, 4, padding=1, activation="relu"),
        MaxPool(2),
        SharedWeight(40, 5, activation="relu"),
        MaxPool(3),
        Dense(150, "relu"),
        Dense(10),
    ],
)


class Variant(NamedTuple):
    distortion: Distortion = Distortion(rotation=10, scale=0.1, shear=0.1, shift=1, elastic=20)
    decay_per_row: float = 1e-4
    label_smoothing: float = 0.1
    n_epochs: int = 16


VARIANTS = {
    "plain": Variant(),
    "published distortions": Variant(distortion=Distortion(rotation=15, scale=0.15, elastic=36, smoothness=6)),
    "four times the decay": Variant(decay_per_row=4e-4),
    "sharp labels": Variant(label_smoothing=0),
    "three times the epochs": Variant(n_epochs=48),
}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    digits = load_dataset("mnist")
    for name, variant in VARIANTS.items():
        net = digit_net(
            NETWORK,
            learning_rate=0.04,
            batch_size=32,
            weight_decay=variant.decay_per_row * N_FITTED,
            label_smoothing=variant.label_smoothing,
            max_epochs=variant.n_epochs,
            distortion=variant.distortion,
            random_state=0,
        )
        started = time.process_time()
        net.fit(digits.X[:N_FITTED], digits.y[:N_FITTED])
        seconds = time.process_time() - started
        error = 1 - net.score(digits.X[HELD_OUT], digits.y[HELD_OUT])
        print(f"{name:25} {error:.3%} wrong, {seconds:.0f} processor seconds", flush=True)


if __name__ == "__main__":
    main()
