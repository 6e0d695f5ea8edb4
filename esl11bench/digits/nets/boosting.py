"""Boosting by filtering, as Drucker, Schapire and Simard (1993) applied it to nets."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY
from typing import ClassVar, NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from esl11bench.aliases import Seed
from esl11bench.digits.nets.base import ClassifierOfNets, fit_copy
from esl11bench.errors import InputError
from esl11bench.estimators.neural import NeuralNetClassifier
from esl11bench.estimators.settings import COUNT, Settings, instance_of, with_constructor
from esl11bench.training.jobs import progress, spawn_generators

_BLOCK = 2048


class Sample(NamedTuple):
    images: np.ndarray
    labels: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Sample":
        return Sample(self.images[rows], self.labels[rows])


def _joined(samples: list[Sample]) -> Sample:
    return Sample(*map(np.concatenate, zip(*samples, strict=True)))


def _sift(stream: Iterator[Sample], is_wanted: Callable[[Sample], np.ndarray], count: int) -> Sample:
    """The first `count` that are wanted, or as many as the stream holds."""
    kept = []
    n_kept = 0
    for sample in stream:
        kept.append(sample.take(is_wanted(sample)))
        n_kept += len(kept[-1].labels)
        if n_kept >= count:
            break
    return _joined(kept).take(slice(count))


@with_constructor
class BoostedTriple(ClassifierOfNets):
    """The mean of three nets' probabilities, of which the later two train on images picked for being hard.

    Distorted copies of the training images are drawn and sifted. The second net gets a set of which the first
    misreads half, and the third a set on which those two disagree. Each set is as large as the training set, if that
    many are found. A net whose set has fewer than two classes is left out, with any after it.

    Parameters
    ----------
    net : NeuralNetClassifier
        Each member is a copy. It needs a `distortion`, which also makes the images that are sifted.
    max_passes : int
        The most copies of each training image to draw in one search.
    verbose : bool
        Show a progress bar.
    random_state : int, RandomState or None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    members_ : list of NeuralNetClassifier
    set_sizes_ : list of int
        How many images each member trained on.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from esl11bench import Distortion
    >>> from esl11bench.network import Dense, Network
    >>> X, y = load_digits(return_X_y=True)
    >>> network = Network((8, 8), [Dense(40), Dense(10)])
    >>> net = NeuralNetClassifier(network=network, distortion=Distortion(shift=0.5), max_epochs=30)
    >>> BoostedTriple(net, random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    net: NeuralNetClassifier
    _: KW_ONLY
    max_passes: int = 50
    verbose: bool = False
    random_state: Seed = None

    _allowed: ClassVar[Settings] = {"net": instance_of(NeuralNetClassifier), "max_passes": COUNT}

    def _fit(self, X: np.ndarray, codes: np.ndarray) -> None:
        """Train the nets in turn."""
        given = Sample(X, self.classes_[codes])
        if self.net.distortion is None:
            raise InputError("Boosting by filtering needs a supply of new images. Give the net a distortion.")
        [rng] = spawn_generators(self.random_state, 1)
        with progress("Boosting" if self.verbose else None, 3 * self.net.max_epochs) as tick:
            self.members_ = [fit_copy(self.net, given.images, given.labels, rng, tick)]
            self.set_sizes_ = [len(given.labels)]
            for find_set in self._half_misread, self._disputed:
                hard = find_set(given, rng)
                if len(np.unique(hard.labels)) < 2:
                    break
                self.members_.append(fit_copy(self.net, hard.images, hard.labels, rng, tick))
                self.set_sizes_.append(len(hard.labels))

    def _distorted(self, given: Sample, rng: np.random.Generator) -> Iterator[Sample]:
        first = self.members_[0]
        assert first.distortion
        for _ in range(self.max_passes):
            order = rng.permutation(len(given.labels))
            for block in gen_batches(len(order), _BLOCK):
                images, labels = given.take(order[block])
                yield Sample(first.distortion.apply(images, first.network_.input_shape[1:], rng), labels)

    def _half_misread(self, given: Sample, rng: np.random.Generator) -> Sample:
        def is_misread(sample: Sample) -> np.ndarray:
            return self.members_[0].predict(sample.images) != sample.labels

        wrong = _sift(self._distorted(given, rng), is_misread, len(given.labels) // 2)
        right = _sift(self._distorted(given, rng), lambda sample: ~is_misread(sample), len(wrong.labels))
        return _joined([wrong.take(slice(len(right.labels))), right])

    def _disputed(self, given: Sample, rng: np.random.Generator) -> Sample:
        def is_disputed(sample: Sample) -> np.ndarray:
            return self.members_[0].predict(sample.images) != self.members_[1].predict(sample.images)

        return _sift(self._distorted(given, rng), is_disputed, len(given.labels))

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        total = np.zeros((len(X), len(self.classes_)))
        for member in self.members_:
            total[:, np.searchsorted(self.classes_, member.classes_)] += member.predict_proba(X)
        return total / len(self.members_)
