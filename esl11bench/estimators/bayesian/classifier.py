"""The Bayesian net for classes."""

import math

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from esl11bench.aliases import Matrix, MatrixLike
from esl11bench.bayes import calibration
from esl11bench.bayes.cases import Cases, merged_cases, separate_cases
from esl11bench.bayes.design import Labels
from esl11bench.bayes.families.likelihood import Categorical
from esl11bench.bayes.priors import CLASSIC_CLASSIFIER, NetPrior
from esl11bench.estimators.base import NetClassifier
from esl11bench.estimators.bayesian.fitted import BayesianNet


class BayesianNetClassifier(NetClassifier, BayesianNet):
    """A neural net whose predictions are averaged over the posterior of its weights, as in Neal (1996).

    The prior's scales are learned with the weights, so there is nothing to tune. docs/sampler.md gives the model
    and the sampler.

    Parameters
    ----------
    hidden_layer_sizes : int, sequence of int or "auto"
        "auto" is 20 and 8 units, and under `prior="auto"` more for many rows or classes.
    network, activation, scaling, verbose, random_state
        As for `NeuralNetClassifier`.
    prior : {"auto", "classic"} or NetPrior
        "auto" lets the data choose among a linear model, thresholds, curves and a smooth net, and learns the
        relevance of each input. "classic" is Neal's plain net.
    ard : bool
        Automatic relevance determination: a scale for each input, even under "classic" or on a wide table.
    until : {"predictions", "posterior"}
        Sample until the predictions have settled, or on towards the strict thresholds for R-hat and ESS.
    time_limit : float, optional
        Seconds after which `fit` returns what it has. Only then can a seed give different results.
    n_chains : int
    n_warmup, n_draws : int or "auto"
        The iterations of each chain that tune it, and those that are kept. "auto" leaves them to `until`.
    step_size : float or "auto"
        The leapfrog step, in units of each weight's estimated posterior width. "auto" adapts it.
    max_steps : int or "auto"
        The limit on the adapted length of a trajectory.
    max_memory_mb : float
        The limit on stored draws, at 4 bytes a weight. Draws are thinned evenly to stay within it.
    n_jobs : int, optional
        Threads over which the chains are spread. It does not change the result.

    Attributes
    ----------
    diagnostics_ : dict
        `status` is "ok" if the predictions have settled, or else "unconverged" or "stuck", with a
        ConvergenceWarning. `mixed` says whether the strict thresholds are met, and `cut_short` whether the time
        ran out. There are also `excess_log_loss`, `acceptance`, `divergences`, `step_size`, `n_steps`, `thinning`,
        `rhat` and `ess` of predictions, `rhat_log_likelihood` and `ess_log_likelihood`.
    relevances_ : Series
        For each column of X, by its name: the root mean square change in the predictions when it is shuffled.
        Under `prior="classic"`, or with very many columns, it is that of the weights out of the scaled column.
    feature_importances_ : ndarray
        The relevances, scaled to sum to one.
    n_gradients_ : int
        Full-batch gradients of all chains, warm-up included.
    network_ : Network
        Without the steps, curves and direct links.
    classes_ : ndarray

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = BayesianNetClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _classic_prior = CLASSIC_CLASSIFIER
    _doubt = 0.0
    _effect_label = "Mean probability"

    def _find_cases(self, codes: Matrix, y: np.ndarray, row_weights: np.ndarray) -> Cases:
        if self.prior == "classic":
            return separate_cases(row_weights)
        check_classification_targets(y)
        _, classes = np.unique(y, return_inverse=True)
        return merged_cases(codes, classes, row_weights)

    def _labels(self, targets: np.ndarray, case_weights: np.ndarray) -> Labels:
        classes = targets[:, 0].astype(int) if targets.shape[1] == 1 else targets.argmax(1)
        return Labels(classes, case_weights, len(self.classes_))

    def _new_likelihood(self, prior: NetPrior, targets: np.ndarray, typical: np.ndarray) -> Categorical:
        return Categorical(len(self.classes_), self.network_.n_outputs)

    def _calibrate(self) -> None:
        self._doubt = 0.0
        self._blend_shares = None
        if self._net_prior().calibrated:
            training = self._training_set()
            self._doubt = calibration.doubt(training.targets[:, -1].sum(dtype=float))
            self._blend_shares = calibration.blend_shares(self._model, training, self._chains)

    def _probabilities(self, linear: np.ndarray) -> np.ndarray:
        return (1 - self._doubt) * super()._probabilities(linear) + self._doubt / len(self.classes_)

    def _as_reported(self, log_densities: np.ndarray) -> np.ndarray:
        if not self._doubt:
            return log_densities
        return np.logaddexp(log_densities + math.log1p(-self._doubt), math.log(self._doubt / len(self.classes_)))

    def _expected(self, outputs: np.ndarray) -> np.ndarray:
        return self._probabilities(outputs)

    def predict_proba_draws(self, X: MatrixLike) -> np.ndarray:
        """Each draw's probabilities.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame

        Returns
        -------
        ndarray
            Shaped (chain, draw, row, class).
        """
        return self._probabilities(self._as_predicted(self._joint_outputs(X)))

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        """The posterior mean of the class probabilities.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame

        Returns
        -------
        ndarray
            Shaped (row, class), in the order of `classes_`.
        """
        inputs = self._inputs(X)
        return self._summarise(inputs, lambda outputs, _: self._probabilities(self._as_predicted(outputs)).mean(0))
