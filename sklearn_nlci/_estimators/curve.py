"""The estimator for a user's own curve."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_array

from .._fitting.curve import CurveRecipe
from .._fitting.record import Fit
from .._models.curve import Function
from .diagnostics import NonlinearRegressor
from .validation import RandomState


class CurveRegressor(NonlinearRegressor):
    """Nonlinear least squares for your own function, with intervals.

    Parameters
    ----------
    func : callable
        ``func(x, *params)``, as for `scipy.optimize.curve_fit`. ``x`` has shape ``(n,)``
        for one feature and ``(n_features, n)`` otherwise. If it is written with NumPy's
        elementwise operations, thousands of refits share each call.
    p0 : array-like of shape (n_params,)
        Starting values.
    jac : callable, default=None
        ``jac(x, *params)``, of shape ``(n, n_params)``. Without it, derivatives come from
        central differences with a step tuned to each parameter.
    noise : {"constant", "varying", "auto"}, default="constant"
        Whether the noise level depends on x. ``"auto"`` lets the data decide.
    max_iter : int, default=5000
        The most iterations of each run of the solver, in fits and refits.
    tol : float, default=1e-5
        A refit ends when a step would gain less than this share of its cost. The fit
        itself goes on to full precision.
    n_jobs : int, default=None
        How many joblib workers share the refits. It never changes a result.
    random_state : int, RandomState or Generator, default=None
        Seeds the resamples, unless they get a seed of their own.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    params_ : ndarray of shape (n_params,)
        The estimates.
    covariance_ : ndarray of shape (n_params, n_params)
        Their covariance, as ``curve_fit`` gives it. It is infinite for a parameter that
        the data cannot determine.
    noise_std_ : float
        The noise's standard deviation, as a root mean square over the training rows.
    noise_varies_ : bool
        Whether the noise was learned as a function of x.
    effective_params_ : float
        The rank of the Jacobian.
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

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_nlci import CurveRegressor
    >>> from sklearn_nlci.datasets import load_bean_root
    >>> def growth(x, top, a, b):
    ...     return top / (1 + np.exp(-a - b * x))
    >>> model = CurveRegressor(growth, p0=[20, -4, 0.5]).fit(*load_bean_root())
    >>> model.params_.round(3)
    array([21.509, -3.957,  0.622])
    >>> model.parameter_interval("profile")[0].round(2)
    array([20.65, 22.46])
    """

    def __init__(
        self,
        func: Function,
        p0: ArrayLike,
        *,
        jac: Function | None = None,
        noise: str = "constant",
        max_iter: int = 5000,
        tol: float = 1e-5,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.func = func
        self.p0 = p0
        self.jac = jac
        self.noise = noise
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # the score depends on the user's function
        return tags

    def _recipe(self, **shared: Any) -> CurveRecipe:
        if not callable(self.func) or not (self.jac is None or callable(self.jac)):
            raise ValueError("func, and jac if given, must be functions of (x, *params).")
        if self.p0 is None or np.ndim(self.p0) > 1 or not np.size(self.p0):
            raise ValueError(f"p0 must list a start for each parameter; got {self.p0!r}.")
        p0 = check_array(
            np.ravel(self.p0), ensure_2d=False, dtype=np.float64, copy=True, input_name="p0"
        )
        return CurveRecipe(func=self.func, jac=self.jac, p0=p0, **shared)

    def _describe_model(self, fit: Fit) -> None:
        self.params_ = fit.parameters.user_values(fit.members.theta)[0]
        root = fit.parameters.matrix @ fit.uncertainty.roots()[0]
        known = np.isfinite(fit.uncertainty.estimate(fit.parameter_values).deviation[0])
        self.covariance_ = np.full((len(known), len(known)), np.inf)
        self.covariance_[np.ix_(known, known)] = fit.variance * (root[known] @ root[known].T)
