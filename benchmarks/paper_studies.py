"""The four studies of Habibi and Habibi, with their 10-10-10 tanh network.

--returns and --output each name a CSV file with a header, whose last column is the series:
AT&T's monthly returns for 1961 to 1967, and the level of US real output for 1889 to 1987.
"""

import numpy as np
from harness import arguments, covered, read_csv, report

from sklearn_nlci import NetworkRegressor, bootstrap_error
from sklearn_nlci.datasets import make_symmetry
from sklearn_nlci.timeseries import make_windows, stability_test


def pair(limits):
    return "{:.3g} to {:.3g}".format(*limits)


def regression(network, args):
    """Example 1. Its data are not public, so these are simulated in the same shape."""
    rng = np.random.default_rng(0)
    X = rng.random((130, 5))
    y = rng.normal(
        10 * np.sin(np.pi * X[:, 0] * X[:, 1])
        + 20 * (X[:, 2] - 0.5) ** 2
        + 10 * X[:, 3]
        + 5 * X[:, 4]
    )
    error = bootstrap_error(network, X[:100], y[:100], n_resamples=args.resamples, random_state=0)
    result = network.fit(X[:100], y[:100]).bootstrap(args.resamples)
    X, y = X[100:], y[100:]
    yield "error on the 30 test rows", "17.515", np.mean((y - network.predict(X)) ** 2)
    yield "mean bootstrap error", "10.244", error.mean_bootstrap
    yield ".632+ error", "", error.point632_plus
    yield ("test error after bias correction", "", np.mean((y - result.bias_corrected(X)) ** 2))
    yield "row 10: target", "22.054", y[9]
    yield "row 10: prediction", "25.65", network.predict(X)[9]
    yield "row 10: corrected", "23.015", result.bias_corrected(X)[9]
    for method, printed in (
        ("basic", "20.45 to 25.32"),
        ("percentile", "19.35 to 26.12"),
        ("bootstrap", ""),
    ):
        yield (f"row 10: {method} interval", printed, pair(result.predict_interval(X, method)[9]))


def symmetry(network, args):
    """Example 2: resample the symmetric and the asymmetric codes separately."""
    X, y = make_symmetry()
    network.set_params(noise="constant")  # the responses have none
    zeros = network.fit(X, y).bootstrap(args.resamples, strata=y).predictions(X) < 0.5
    yield "refits that answer 0 for code 20", "0.94", zeros[:, 19].mean()
    yield "answers of 0 for asymmetric codes", "0.9268", zeros[:, y == 0].mean()
    shares = zeros[:, y == 0].mean(axis=0)
    yield "their standard deviation over the codes", "0.00325", shares.std(ddof=1)
    # The printed interval is the binomial one for 240 codes, and ignores the printed deviation.
    reach = 1.96 * np.sqrt(shares.mean() * (1 - shares.mean()) / len(shares))
    binomial = np.clip(shares.mean() + np.array([-reach, reach]), 0, 1)
    yield "their 95% binomial interval", "0.8938 to 0.9598", "{:.4f} to {:.4f}".format(*binomial)
    yield "answers of 1 for symmetric codes", "", 1 - zeros[:, y == 1].mean()
    error = bootstrap_error(
        network,
        X,
        y,
        n_resamples=args.resamples,
        strata=y,
        loss=lambda y, f: (f > 0.5) != y,
        random_state=0,
    )
    yield ("out-of-bag error, asymmetric codes", "", error.out_of_bag_by_row[y == 0].mean())
    yield ("out-of-bag error, symmetric codes", "", error.out_of_bag_by_row[y == 1].mean())


def returns(network, args):
    """Example 3: five windows of 40 returns, each predicting the next 40."""
    series = read_csv(args.returns)[1]
    X, Y = make_windows(series, 40, horizon=40)
    result = network.fit(X, Y).bootstrap(args.resamples)
    limits = result.predict_interval(X[2:3], "percentile", confidence_level=0.9)[0, 4::5]
    yield "largest training error", "0.012", np.abs(Y - network.predict(X)).max()
    yield "mean width of eight 90% intervals", "0.160", np.diff(limits).mean()
    yield ("of the eight, those holding the target", "", str(covered(limits, Y[2, 4::5]).sum()))
    X, y = make_windows(series, 5)
    errors = y[-24:] - network.fit(X[:-24], y[:-24]).predict(X[-24:])
    yield ("RMS error on the last 24 months, one step ahead", "", np.sqrt(np.mean(errors**2)))
    yield (
        "the same, predicting the earlier mean",
        "",
        np.sqrt(np.mean((y[-24:] - y[:-24].mean()) ** 2)),
    )


def output(network, args):
    """Section 3: did the model of annual growth change?"""
    X, y = make_windows(np.diff(np.log(read_csv(args.output)[1])), 1)
    result = stability_test(network, X, y, window=24, n_resamples=args.resamples, random_state=0)
    yield "largest rolling error", "", result.rolling_statistic
    yield "its bootstrap interval", "0.04 to 0.08", pair(result.rolling_interval)
    yield "p-value, windows of 24", "", result.pvalue
    yield "p-value, splits", "", stability_test(network, X, y, random_state=0).pvalue


def main():
    studies = {study.__name__: study for study in (regression, symmetry, returns, output)}
    args = arguments(__doc__, tuple(studies), returns=None, output=None, resamples=1000, jobs=-1)
    for name in args.only:
        if not getattr(args, name, True):
            print(f"Skipping the {name} study: give its series with --{name}.\n")
            continue
        network = NetworkRegressor((10, 10, 10), n_jobs=args.jobs, random_state=0)
        rows = [
            dict(zip(("result", "printed", "here"), row)) for row in studies[name](network, args)
        ]
        report(f"paper_{name}", rows, args.save)


if __name__ == "__main__":
    main()
