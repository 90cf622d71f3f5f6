"""The two network estimators."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag
from sklearn.utils import Tags

from .._fitting.default_network import gross_misfit
from .._fitting.gross_errors import gross_errors
from .._fitting.network import NetworkRecipe
from .._fitting.record import Fit
from .._models.network import Network
from .._solver.batch import Array
from . import validation as check
from .base import analysis_of
from .diagnostics import NonlinearRegressor
from .validation import RandomState


class _BaseNetwork(NonlinearRegressor):
    alpha: str | float
    fit_intercept: bool
    n_init: str | int

    @abstractmethod
    def _architecture(self) -> tuple[tuple[int, ...] | None, bool]:
        """The hidden sizes, or None to choose them; and whether the units are logistic."""

    @abstractmethod
    def _shown_layers(self, layers: list[Array], fit: Fit) -> list[Array]:
        """One network's matrices, from those of all the members."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @property
    def param_names_(self) -> Array:
        """With ``alpha=0``, the name of each entry of ``params_``."""
        return np.array(self._least_squares_fit("param_names_").parameters.names, dtype=object)

    def expand_features(self, X: ArrayLike) -> Array:
        """Give the inputs that ``coefs_`` apply to.

        With ``alpha="auto"``, a feature that is skewed or has far rows gets a second,
        compressed copy: ``arcsinh((x - origin) / scale)``. See ``warps_``. One along which y
        repeats gets ``cos(2 * pi * x / period)`` and the sine. See ``cycles_``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        inputs : ndarray of shape (n_samples, n_features + n_warps + 2 * n_cycles)
            The features as they are, then the copies, and then each cosine and sine.
        """
        analysis = analysis_of(self)
        return analysis.fit.scaling.expanded(analysis.rows(X))

    def _recipe(self, **shared: Any) -> NetworkRecipe:
        hidden, logistic = self._architecture()
        alpha = (
            None if _is_auto(self.alpha) else check.check_number("alpha", self.alpha, "'auto' or ")
        )
        if alpha == 0 and self.noise == "auto":
            shared["noise"] = "constant"
        return NetworkRecipe(
            hidden=hidden,
            logistic=logistic,
            intercept=check.check_flag("fit_intercept", self.fit_intercept),
            alpha=alpha,
            n_init=_count_or_auto("n_init", self.n_init),
            **shared,
        )

    def _complaint(self) -> str | None:
        may_grow, sample = self._architecture()[0] is None, self._fit.sample
        if _is_auto(self.alpha) and (found := gross_errors(self._fit)):
            output, places = found
            rows, y = np.flatnonzero(np.isin(sample.source_row, places)), sample.Y[:, output]
            others = np.delete(y, places)
            return (
                f"y looks miscoded in {len(rows)} of its rows: it is "
                f"{y[sample.source_row[rows[0]]]:g} at position {rows[0]}, and the usual values "
                f"run from {others.min():g} to {others.max():g}. Such rows pull the predictions, "
                "and make all the intervals wide. If they are errors, correct them, or give "
                "them a sample_weight of zero."
            )
        if self.converged_ and (share := gross_misfit(self._fit, may_grow)):
            return (
                f"The network could not follow the data: about {share:.0%} of the residuals' "
                "variance is structure, and not noise. The intervals include it, and so are "
                "wide. Allow more units, or add features that carry the pattern, such as the "
                "phase of a cycle. Errors that depend on their neighbours look the same."
            )
        return super()._complaint()

    def _describe_model(self, fit: Fit) -> None:
        layers = self._shown_layers(_user_layers(fit, fit.members.theta), fit)
        layers[-1][0] += fit.scaling.y_shift
        self.warps_ = [tuple(warp) for warp in fit.scaling.warps]
        self.cycles_ = [tuple(cycle) for cycle in fit.scaling.cycles]
        self.multiplicative_ = fit.model.multiplicative
        bounds = fit.noise.support.ends.T
        self.y_bounds_ = bounds[0] if fit.sample.flat else bounds
        self.intercepts_ = [layer[0] for layer in layers]
        self.coefs_ = [layer[1:] for layer in layers]
        self.params_ = cast(Network, fit.model).flattened([layer[None] for layer in layers])[0]


class LogisticSumRegressor(_BaseNetwork):
    """A sum of logistic curves, with confidence and prediction intervals.

    The model is ``c + sum_j v_j * logistic(b_j + w_j . x)``: a network with one hidden
    layer, treated as a nonlinear regression.

    Parameters
    ----------
    n_units : "auto" or int, default="auto"
        The number of logistic terms in each start. ``"auto"`` takes up to 20, by the size
        of the data, and up to 80 if the residuals show that more are needed. With
        ``alpha=0`` it takes the number with the best BIC.
    alpha : "auto" or float, default="auto"
        Weight decay. ``"auto"`` chooses it from the data, for each input separately, and
        averages the starts. A positive number fixes it, for tanh weights on standardised
        data. ``0`` is the textbook case: one network, by least squares, with
        several outputs weighted by their estimated noise.
    noise : {"auto", "constant", "varying"}, default="auto"
        Whether the noise level depends on x. ``"auto"`` lets the data decide, except
        that with ``alpha=0`` it means constant. Constant noise has no ``y_bounds_``.
    fit_intercept : bool, default=True
        Whether the output has a constant term.
    n_init : "auto" or int, default="auto"
        How many random starts: by default 4. With ``alpha=0`` the default is a fixed
        search from up to 48, which does not depend on ``random_state``.
    max_iter : int, default=1000
        The most iterations of each run of the solver, in fits and refits.
    tol : float, default=1e-5
        A refit ends when a step would gain less than this share of its cost. Fits with
        ``alpha=0`` go on to full precision. With ``alpha="auto"``, refits may also leave a share
        of their gain: a tenth, or ``10_000 * tol`` if that is less.
    n_jobs : int, default=None
        How many joblib workers share the starts and refits. It never changes a result.
    random_state : int, RandomState or Generator, default=None
        Seeds the starts and, unless they get a seed of their own, the resamples.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        Weights and biases by layer, as in `~sklearn.neural_network.MLPRegressor`, in
        the units of X and y. Applied to `expand_features`, they reproduce `predict`, before
        it is clipped to any bounds that y was found to have.
    warps_ : list of (feature, origin, scale)
        The features that got a compressed copy. Unless some are skewed, it is empty.
    cycles_ : list of (feature, period)
        The cycles that were found in y, each with its period in the feature's units.
    multiplicative_ : bool
        Whether the units model the logarithm of the mean, as suits a y of one sign whose noise is
        in proportion to it. ``coefs_`` then has one more hidden layer, which undoes the logarithm.
    y_bounds_ : ndarray of shape (2,) or (n_outputs, 2)
        What predictions and limits are held within: 0 for a response that plainly cannot be
        negative, 0 and 1 for a proportion, a value at which y piles up, and otherwise infinite.
    params_ : ndarray of shape (n_params,)
        The same numbers in one vector: layer by layer, each unit's bias and then its
        weights.
    noise_std_ : float or ndarray of shape (n_outputs,)
        The noise's standard deviation, as a root mean square over the training rows.
    noise_varies_ : bool
        Whether the noise was learned as a function of x.
    effective_params_ : float
        The trace of the hat matrix.
    dof_ : float
        The residual degrees of freedom.
    n_iter_ : int
        Iterations of the solver.
    converged_ : bool
        Whether the fit ended before ``max_iter``.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        The features' names, if X had any.
    n_units_ : int
        The number of terms in each start.

    References
    ----------
    Brittain, S. (2000). Nonlinear Models for Neural Networks. MSc thesis, University of Natal.

    Habibi, R. and Habibi, H. Applications of bootstrap method in neural networks.

    MacKay, D. J. C. (1992). A practical Bayesian framework for backpropagation networks.
    Neural Computation, 4, 448-472.

    Examples
    --------
    >>> from sklearn_nlci import LogisticSumRegressor
    >>> from sklearn_nlci.datasets import load_bean_root
    >>> X, y = load_bean_root()
    >>> model = LogisticSumRegressor(1, alpha=0, fit_intercept=False).fit(X, y)
    >>> model.predict_interval([[7.5]], method="profile").round(2)
    array([[13.59, 15.27]])
    >>> model.predict_interval([[7.5]], kind="prediction").round(2)
    array([[12.63, 16.2 ]])
    """

    def __init__(
        self,
        n_units: str | int = "auto",
        *,
        alpha: str | float = "auto",
        noise: str = "auto",
        fit_intercept: bool = True,
        n_init: str | int = "auto",
        max_iter: int = 1000,
        tol: float = 1e-5,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_units = n_units
        self.alpha = alpha
        self.noise = noise
        self.fit_intercept = fit_intercept
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _architecture(self) -> tuple[tuple[int, ...] | None, bool]:
        n_units = _count_or_auto("n_units", self.n_units)
        return None if n_units is None else (n_units,), True

    def _describe_model(self, fit: Fit) -> None:
        super()._describe_model(fit)
        self.n_units_ = cast(Network, fit.model).sizes[1]

    def _shown_layers(self, layers: list[Array], fit: Fit) -> list[Array]:
        # An average of logistic sums is a logistic sum, with all of their units.
        first, *middle, last = layers
        middle = [np.vstack([own[:, 0].ravel(), block_diag(*own[:, 1:])]) for own in middle]
        weights = np.vstack(list(last[:, 1:])) / len(last)
        return [np.hstack(list(first)), *middle, np.vstack([last[:, 0].mean(axis=0), weights])]


class NetworkRegressor(_BaseNetwork):
    """A feed-forward network of any depth, with confidence and prediction intervals.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(10, 10)
        The number of units in each hidden layer.
    activation : {"tanh", "logistic"}, default="tanh"
        The hidden units' function. The outputs are linear.
    alpha : "auto" or float, default="auto"
        Weight decay. ``"auto"`` chooses it from the data, for each input separately, and
        averages the starts. A positive number fixes it, for tanh weights on standardised
        data. ``0`` is the textbook case: one network, by least squares, with
        several outputs weighted by their estimated noise.
    noise : {"auto", "constant", "varying"}, default="auto"
        Whether the noise level depends on x. ``"auto"`` lets the data decide, except
        that with ``alpha=0`` it means constant. Constant noise has no ``y_bounds_``.
    fit_intercept : bool, default=True
        Whether the output has a constant term.
    n_init : "auto" or int, default="auto"
        How many random starts: by default 4. With ``alpha=0`` the default is a fixed
        search from up to 48, which does not depend on ``random_state``.
    max_iter : int, default=1000
        The most iterations of each run of the solver, in fits and refits.
    tol : float, default=1e-5
        A refit ends when a step would gain less than this share of its cost. Fits with
        ``alpha=0`` go on to full precision. With ``alpha="auto"``, refits may also leave a share
        of their gain: a tenth, or ``10_000 * tol`` if that is less.
    n_jobs : int, default=None
        How many joblib workers share the starts and refits. It never changes a result.
    random_state : int, RandomState or Generator, default=None
        Seeds the starts and, unless they get a seed of their own, the resamples.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        Weights and biases by layer, as in `~sklearn.neural_network.MLPRegressor`, in
        the units of X and y. They apply to `expand_features`, and are those of the closest
        of the averaged starts.
    warps_ : list of (feature, origin, scale)
        The features that got a compressed copy. Unless some are skewed, it is empty.
    cycles_ : list of (feature, period)
        The cycles that were found in y, each with its period in the feature's units.
    multiplicative_ : bool
        Whether the units model the logarithm of the mean, as suits a y of one sign whose noise is
        in proportion to it. ``coefs_`` then has one more hidden layer, which undoes the logarithm.
    y_bounds_ : ndarray of shape (2,) or (n_outputs, 2)
        What predictions and limits are held within: 0 for a response that plainly cannot be
        negative, 0 and 1 for a proportion, a value at which y piles up, and otherwise infinite.
    params_ : ndarray of shape (n_params,)
        The same numbers in one vector: layer by layer, each unit's bias and then its
        weights.
    noise_std_ : float or ndarray of shape (n_outputs,)
        The noise's standard deviation, as a root mean square over the training rows.
    noise_varies_ : bool
        Whether the noise was learned as a function of x.
    effective_params_ : float
        The trace of the hat matrix.
    dof_ : float
        The residual degrees of freedom.
    n_iter_ : int
        Iterations of the solver.
    converged_ : bool
        Whether the fit ended before ``max_iter``.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        The features' names, if X had any.

    References
    ----------
    Brittain, S. (2000). Nonlinear Models for Neural Networks. MSc thesis, University of Natal.

    Habibi, R. and Habibi, H. Applications of bootstrap method in neural networks.

    MacKay, D. J. C. (1992). A practical Bayesian framework for backpropagation networks.
    Neural Computation, 4, 448-472.

    Examples
    --------
    >>> from sklearn_nlci import NetworkRegressor
    >>> from sklearn_nlci.datasets import make_two_logistics
    >>> X, y = make_two_logistics(100, random_state=0)
    >>> model = NetworkRegressor((5, 5), random_state=0).fit(X, y)
    >>> model.predict_interval([[0.0]], kind="prediction").round(1)
    array([[1.8, 1.8]])
    """

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (10, 10),
        activation: str = "tanh",
        *,
        alpha: str | float = "auto",
        noise: str = "auto",
        fit_intercept: bool = True,
        n_init: str | int = "auto",
        max_iter: int = 1000,
        tol: float = 1e-5,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.alpha = alpha
        self.noise = noise
        self.fit_intercept = fit_intercept
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _architecture(self) -> tuple[tuple[int, ...] | None, bool]:
        check.check_choice("activation", self.activation, ("tanh", "logistic"))
        sizes = np.ravel(np.array(self.hidden_layer_sizes, dtype=object))
        if not len(sizes):
            raise ValueError("hidden_layer_sizes must give at least one layer.")
        hidden = tuple(check.check_count("Each of hidden_layer_sizes", size) for size in sizes)
        return hidden, self.activation == "logistic"

    def _shown_layers(self, layers: list[Array], fit: Fit) -> list[Array]:
        squares = fit.problem.sum_of_squares(fit.members.theta)
        return [layer[squares.argmin()] for layer in layers]


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _count_or_auto(name: str, value: Any) -> int | None:
    return None if _is_auto(value) else check.check_count(name, value, 1, "'auto' or ")


def _user_layers(fit: Fit, theta: Array) -> list[Array]:
    scaling = fit.scaling
    network = cast(Network, fit.model)
    if network.link is None:
        return network.user_layers(theta, scaling.x_shift, scaling.x_scale, scaling.y_scale)
    *layers, last = network.user_layers(theta, scaling.x_shift, scaling.x_scale, np.ones(1))
    hidden, output = network.link.as_layers(last, network.logistic)
    return [*layers, hidden, output * scaling.y_scale]
