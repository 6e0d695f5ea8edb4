"""Handwritten digits: ZIP, MNIST, and the book's small protocol rebuilt from ZIP."""

import gzip
from pathlib import Path

import numpy as np
from scipy import ndimage

from esl11bench.harness.data.catalogue import DataFolder
from esl11bench.harness.data.dataset import Dataset

_SHIFTED_DRAWS = 20


def load_zip(folder: DataFolder) -> Dataset:
    path = folder.checked("zip")
    train = np.loadtxt(path / "zip.train.gz", np.float32)
    test = np.loadtxt(path / "zip.test.gz", np.float32)
    rows = np.vstack([train, test])
    return Dataset("zip", rows[:, 1:].copy(), rows[:, 0].astype(int), n_train=len(train), image_shape=(16, 16))


def _read_idx(path: Path) -> np.ndarray:
    content = gzip.decompress(path.read_bytes())
    n_axes = content[3]
    shape = np.frombuffer(content, ">u4", count=n_axes, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * n_axes).reshape(shape)


def load_mnist(folder: DataFolder) -> Dataset:
    path = folder.checked("mnist")
    images = [_read_idx(path / f"{part}-images-idx3-ubyte.gz") for part in ("train", "t10k")]
    labels = [_read_idx(path / f"{part}-labels-idx1-ubyte.gz") for part in ("train", "t10k")]
    X = np.concatenate(images).reshape(-1, 784)
    y = np.concatenate(labels).astype(int)
    return Dataset("mnist", X, y, n_train=len(labels[0]), image_shape=(28, 28))


def _four_shifts(image: np.ndarray) -> np.ndarray:
    """Squeeze a digit onto a binary 16 x 13 grid, and place it at each offset in a 16 x 16 one."""
    narrow = np.where(ndimage.zoom(image.reshape(16, 16), (1, 13 / 16), order=1) > 0, 1, -1)
    return np.array([np.pad(narrow, ((0, 0), (left, 3 - left)), constant_values=-1).ravel() for left in range(4)])


def load_zip_shifted(folder: DataFolder, rng: np.random.Generator) -> Dataset:
    """Each draw takes 12 digits of a class, makes 48 images of them, and trains on 32."""
    source = load_zip(folder)
    images, labels = [], []
    for _ in range(_SHIFTED_DRAWS):
        by_class = []
        for digit in range(10):
            chosen = rng.choice(source.X_train[source.y_train == digit], 12, replace=False)
            by_class.append(rng.permutation(np.vstack([_four_shifts(image) for image in chosen])))
        images.append(np.stack(by_class, axis=1).reshape(480, 256))
        labels.append(np.tile(np.arange(10), 48))
    draws = tuple((rows[:320], rows[320:]) for rows in np.arange(480 * _SHIFTED_DRAWS).reshape(-1, 480))
    notes = (
        "These are not Le Cun's digits, which are not public: his recipe is applied to ZIP digits.",
        "As in his protocol, nearly every test image has a shifted twin among the training images, so accuracy "
        "measures tolerance of shifts, not of new handwriting.",
    )
    X = np.vstack(images).astype(np.float32)
    y = np.concatenate(labels)
    return Dataset("zip-shifted", X, y, draws=draws, image_shape=(16, 16), notes=notes)
