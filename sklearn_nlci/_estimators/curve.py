"""The estimator for a user's own curve."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from sklearn.utils import Tags

from .._fitting.curve import CurveRecipe
from .._fitting.curve_levels import LevelsRecipe
from .._fitting.record import Fit
from .._models.calls import Function
from .._models.signature import Start
from .curve_options import Bounds, checked_layout
from .diagnostics import NonlinearRegressor
from .validation import RandomState, check_count, check_flag, check_unused


class CurveRegressor(NonlinearRegressor):
    """Nonlinear least squares for your own function, with intervals.

    Parameters
    ----------
    func : callable
        ``func(x, *params)``, as for `scipy.optimize.curve_fit`. ``x`` has shape ``(n,)``
        for one feature and ``(n_features, n)`` otherwise. If it is written with NumPy's
        elementwise operations, thousands of refits share each call. With one feature it may take
        an origin from ``x[0]``, as ``odeint`` does.
    p0 : array-like of shape (n_params,) or dict, default=None
        Starting values, or a dict that names some or all of them. Missing ones are searched
        for. So are all, if the descent from ``p0`` ends badly, but its solution is replaced
        only by a clearly better one. Under ``by`` it may list every level's, as ``params_`` does.
    bounds : pair or dict, default=None
        ``curve_fit``'s ``(lower, upper)``, or a dict such as ``{"bottom": (0, None)}``. Starts,
        profiles and refits stay within them, and a parameter's limits end at them.
    fixed : dict, default=None
        Parameters to hold, such as ``{"hill": 1.0}``. They keep their place in ``params_``.
    by : str or int, default=None
        The name or position of a column of X, which may hold strings. Each of its levels gets
        its own parameters. ``func`` does not see that column, and the noise is pooled.
    shared : sequence of str, default=()
        With ``by``: the parameters that all levels have in common.
    absolute_sigma : bool, default=False
        As in ``curve_fit``: ``sigma`` is the true noise, and not only up to a factor. The
        reference distribution is then normal.
    n_init : int or "auto", default="auto"
        How many starts to try. ``1`` is only the descent from ``p0``, and ``"auto"`` is as many
        as the problem needs. The starts do not depend on ``random_state``.
    jac : callable, default=None
        ``jac(x, *params)``, of shape ``(n, n_params)``. Without it, derivatives come from
        central differences with a step tuned to each parameter.
    noise : {"auto", "constant", "varying"}, default="auto"
        With ``"auto"`` the estimates are ``curve_fit``'s, and the intervals follow the noise
        if the residuals clearly reject a constant level, or the one given by ``sigma``.
        Prediction intervals also follow errors that are clearly not normal.
        ``"constant"`` is the textbook case, equal to R. ``"varying"`` always learns the
        noise, and also reweights the fit by it.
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
    param_names_ : ndarray of str
        The parameters' names, from the signature of ``func``.
        Under ``by`` they read ``e[level]``.
    params_ : ndarray of shape (n_params,)
        The estimates.
    covariance_ : ndarray of shape (n_params, n_params)
        Their covariance: ``curve_fit``'s unless the noise varies, and then the one that the
        intervals use. It is infinite for a parameter that the data cannot determine.
    noise_std_ : float
        The noise's standard deviation, as a root mean square over the training rows.
    noise_varies_ : bool
        Whether the noise was learned as a function of x.
    chi2_, chi2_pvalue_ : float or None
        With ``absolute_sigma``: the residuals' chi-square, and how often chance exceeds it.
    by_in_, levels_in_ : int and ndarray, or None
        With ``by``: that column's position, and its labels in sorted order.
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
    >>> model = CurveRegressor(growth).fit(*load_bean_root())
    >>> model.params_.round(3)
    array([21.509, -3.957,  0.622])
    >>> model.parameter_interval("profile")[0].round(2)
    array([20.65, 22.46])
    """

    by_in_: int | None
    levels_in_: Any
    chi2_: float | None
    chi2_pvalue_: float | None

    def __init__(
        self,
        func: Function,
        p0: Start = None,
        *,
        bounds: Bounds = None,
        fixed: Mapping[str, float] | None = None,
        by: str | int | None = None,
        shared: Sequence[str] = (),
        absolute_sigma: bool = False,
        n_init: int | str = "auto",
        jac: Function | None = None,
        noise: str = "auto",
        max_iter: int = 5000,
        tol: float = 1e-5,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.func = func
        self.p0 = p0
        self.bounds = bounds
        self.fixed = fixed
        self.by = by
        self.shared = shared
        self.absolute_sigma = absolute_sigma
        self.n_init = n_init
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
        levels = () if self.levels_in_ is None else tuple(self.levels_in_)
        layout, p0 = checked_layout(
            self.func, self.p0, self.bounds, self.fixed, self.shared, self.by_in_, levels
        )
        if levels:
            check_unused("with by, where derivatives are always numerical", jac=self.jac)
        if check_flag("absolute_sigma", self.absolute_sigma) and self.noise == "varying":
            raise ValueError(
                "noise='varying' does not apply with absolute_sigma, where it is known."
            )
        n_init = None
        if self.n_init != "auto":
            n_init = check_count("n_init", self.n_init, alternative="'auto' or ")
        if n_init == 1 and np.isnan(p0).any():
            missing = np.array(layout.names)[layout.free[np.isnan(p0)]]
            raise ValueError(
                "n_init=1 allows only the descent from p0, which has no start for "
                f"{', '.join(missing)}. Give one, or use n_init='auto'."
            )
        return (LevelsRecipe if levels else CurveRecipe)(
            user_func=self.func,
            user_jac=self.jac,
            layout=layout,
            p0=p0,
            n_init=n_init,
            absolute_sigma=bool(self.absolute_sigma),
            **shared,
        )

    def _complaint(self) -> str | None:
        report = cast(CurveRecipe, self._fit.recipe).report
        if not report.poor or self.n_iter_ >= self.max_iter:
            return super()._complaint()
        tried = f"the best of {report.n_starts} starts" if report.n_starts else "one start"
        remedy = "a larger n_init" if report.n_starts else "n_init='auto'"
        return (
            f"The fit is poor: from {tried}, the curve misses a clear pattern in the data. The "
            f"start may be the cause, so try another p0, or {remedy}. Otherwise the function "
            "does not suit these data, and its intervals cannot be trusted."
        )

    def _describe_model(self, fit: Fit) -> None:
        layout = cast(CurveRecipe, fit.recipe).layout
        self.by_in_ = layout.column
        self.levels_in_ = np.array(layout.levels, dtype=object) if layout.levels else None
        self.param_names_ = np.array(fit.parameters.names, dtype=object)
        self.params_ = fit.parameters.user_values(fit.members.theta)[0]
        self.chi2_, self.chi2_pvalue_ = (
            fit.chi_square if fit.recipe.absolute_sigma else (None, None)
        )
        root = fit.parameters.matrix @ fit.uncertainty.roots()[0]
        known = np.full(len(root), np.isfinite(fit.variance[0]))
        if fit.covariance.null_space.size or fit.sample.groups is not None:
            known = np.isfinite(fit.uncertainty.estimate(fit.parameter_values).deviation[0])
        self.covariance_ = np.where(known & known[:, None], fit.variance * (root @ root.T), np.inf)
