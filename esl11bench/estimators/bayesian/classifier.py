"""The Bayesian net for classes."""

from dataclasses import replace

import numpy as np

from esl11bench.aliases import Matrix, MatrixLike
from esl11bench.bayes.calibration import calibrate
from esl11bench.bayes.cases import Cases, class_cases
from esl11bench.bayes.families.categorical import Categorical
from esl11bench.bayes.fitted import FittedNet
from esl11bench.bayes.priors import FOR_CLASSIFIERS
from esl11bench.errors import InputError
from esl11bench.estimators.base import NetClassifier
from esl11bench.estimators.bayesian.fitted import BayesianNet
from esl11bench.training.scaling import Inputs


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
    sampler : {"auto", "exact", "minibatch"}
        "exact" is Hamiltonian Monte Carlo on all the rows. "minibatch" is far quicker on a large table, but its draws
        are approximate. "auto" takes it from 10,000 distinct rows on, or 5,000 for a default regressor, unless you set
        `step_size`, `max_steps` or `until="posterior"`, which are for the exact sampler.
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
        Threads over which the chains are spread, and then each chain's rows. It does not change the result.

    Attributes
    ----------
    diagnostics_ : dict
        `status` is "ok" if the predictions have settled, or else "unconverged" or "stuck", with a
        ConvergenceWarning. `mixed` says whether the strict thresholds are met, and `cut_short` whether the time
        ran out. `sampler` says which ran, and `exact` whether it is. There are also `excess_log_loss`, `acceptance`,
        `divergences`, `step_size`, `n_steps`, `thinning`, `rhat` and `ess` of predictions, `rhat_log_likelihood`
        and `ess_log_likelihood`.
    relevances_ : Series
        For each column of X, by its name: the root mean square change in the predictions when it is shuffled.
        Under `prior="classic"`, or with very many columns, it is that of the weights out of the scaled column.
    feature_importances_ : ndarray
        The relevances, scaled to sum to one.
    n_gradients_ : int
        Full-batch gradients of all chains, with their starts and warm-ups. A minibatch counts as its share of one.
    network_ : Network
        Without the thresholds, curves and direct links.
    classes_ : ndarray

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = BayesianNetClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _named_priors = FOR_CLASSIFIERS
    _effect_label = "Mean probability"

    def _family_targets(self, y: np.ndarray) -> np.ndarray:
        is_known = np.isin(y, self.classes_)
        if not is_known.all():
            raise InputError(f"y holds the label {y[~is_known][0]}, which is not among the classes {self.classes_}")
        return np.searchsorted(self.classes_, y)

    def _find_cases(self, codes: Matrix, y: np.ndarray, row_weights: np.ndarray) -> Cases:
        return class_cases(codes, y, row_weights)

    def _new_family(self, inputs: Inputs, y: np.ndarray, cases: Cases) -> Categorical:
        logs = np.log(cases.units / cases.units.min())
        log_class_weights = np.zeros(len(self.classes_))
        log_class_weights[y] = logs
        return Categorical(len(self.classes_), self.network_.n_outputs, log_class_weights if logs.any() else None)

    def _completed(self, net: FittedNet) -> FittedNet:
        if not self._defaults().prior.calibrated:
            return net
        return replace(net, calibration=calibrate(net.model, net.training_set(), net.chains))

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
        codes = self._new_codes(X)
        return self._net.joint_means(codes)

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
        codes = self._new_codes(X)
        return self._net.summarise(codes, lambda predictive, _: predictive.means().mean(0))
