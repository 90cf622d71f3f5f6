"""The estimators' measures and tests of how well they fit."""

from .._data.sample import replicate_sets
from .._fitting.record import Fit
from .._inference import f_tests
from .._inference.f_tests import FTest
from .._solver.batch import Array
from .._solver.threads import numerical_work
from . import validation as check
from .analysis import Analysis
from .base import IntervalRegressor, analysis_of
from .functions import identified_fit
from .summary import Summary, summarise


class CheckedRegressor(IntervalRegressor):
    """Adds sums of squares, a test of the model's form, and the summary."""

    @property
    def rss_(self) -> float | Array:
        """The residual sum of squares of a curve, or of a network with ``alpha=0``.

        Rows are weighted by ``sample_weight / sigma ** 2`` as given, whatever noise was
        learned. Several outputs have one each.
        """
        fit = self._least_squares_fit("rss_")
        return f_tests.stated_rss(fit)[0 if fit.sample.flat else slice(None)]

    @property
    def aic_(self) -> float:
        """Akaike's criterion from `rss_`, as R's ``AIC`` gives it for ``nls``.

        It includes the normal likelihood's constants, and counts the noise as a parameter.
        With ``absolute_sigma`` the likelihood is that of the known noise.
        """
        if analysis_of(self).has_groups:
            raise AttributeError("aic_ takes rows as independent, so a fit with groups has none.")
        with numerical_work():
            return f_tests.akaike(self._least_squares_fit("aic_"))

    @numerical_work()
    def lack_of_fit(self) -> FTest:
        """Test the curve against the pure error of replicates: rows with the same inputs.

        As in R, the test assumes that the noise is constant, or follows the weights given to
        `fit`. It is for a curve, or a network with ``alpha=0``.

        Returns
        -------
        test : FTest
            ``statistic`` and ``pvalue``. A small p-value speaks against the model's form.
        """
        fit = fit_for_f_test(analysis_of(self), "lack_of_fit")
        residuals, precision = f_tests.least_squares_residuals(fit), fit.sample.precision
        sets, dof = replicate_sets(fit.sample.X), f_tests.least_squares_dof(fit)
        n_sets = int(sets[-1]) + 1
        pure, pure_dof = f_tests.pure_error(residuals, precision, sets), len(sets) - n_sets
        if pure <= pure_dof * f_tests.least_variance(fit):
            raise ValueError(
                "lack_of_fit needs replicates: rows with the same inputs, whose responses "
                "differ. Without them, see summary(), or use compare_curves with a larger model."
            )
        if dof <= pure_dof:
            raise ValueError(
                f"lack_of_fit needs more distinct inputs than parameters, and there are only "
                f"{n_sets}. The curve passes through the mean of each set of replicates."
            )
        return f_tests.f_test(precision @ residuals**2, dof, pure, pure_dof)

    @numerical_work()
    def summary(self, method: str = "delta") -> Summary:
        """Report on the fit, the noise, any clear lack of fit and the trust due to linearisation.

        It lists the parameters of a curve, and how much each input matters to a network.

        Parameters
        ----------
        method : {"delta", "profile"}, default="delta"
            The method of the parameters' limits.

        Returns
        -------
        report : str
            Text that also shows unquoted at a prompt.
        """
        analysis = analysis_of(self)
        check.check_choice("method", method, ("delta", "profile"))
        if method == "profile":
            identified_fit(analysis, "A summary with profile limits")
        return summarise(analysis, method)

    def _least_squares_fit(self, attribute: str) -> Fit:
        fit = analysis_of(self).fit
        if fit.uncertainty.why_unidentified:
            raise AttributeError(f"{attribute} exists only for curves and networks with alpha=0.")
        return fit


def fit_for_f_test(analysis: Analysis, purpose: str) -> Fit:
    """The fit, if an F test can be right for it."""
    fit = identified_fit(analysis, purpose)
    if fit.model.n_outputs > 1:
        raise ValueError(f"{purpose} needs a model with one output. Fit each by itself.")
    if analysis.has_groups:
        raise ValueError(
            f"{purpose} takes rows as independent, so it does not apply after a fit with groups. "
            "See whether the intervals of the larger model's extra parameters hold zero."
        )
    return fit
