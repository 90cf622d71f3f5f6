"""What each tuned constant of the default network buys: switch it off, and measure again."""

from functools import cache
from importlib import import_module
from unittest.mock import patch

import far_from_data
import hard_cases
import numpy as np
from generated_coverage import measure
from harness import arguments, covered, geometric_mean, interval_score, report
from joblib import Parallel, delayed
from problems import generate

from sklearn_nlci import LogisticSumRegressor

GENERATED = "generated problems"
# The module, the constant, the value that switches it off, and the data that it is for.
TRIALS = [
    ("_data.warps", "MIN_MAGNIFICATION", np.inf, GENERATED),
    ("_data.scaling", "LONGEST_STEP", np.inf, "rare levels"),
    ("_data.scaling", "BULK_SPAN", 1e-9, "one x miscoded"),
    ("_fitting.network", "N_MEMBERS", 1, GENERATED),
    ("_fitting.network", "GENTLE", 2, GENERATED),
    ("_fitting.default_network", "UNITS_PER_ROOT", 0, GENERATED),
    ("_fitting.default_network", "SUSPECT", np.inf, GENERATED),
    ("_fitting.default_network", "STRETCH_PER_UNIT", 0.05, "a chirp of 8 cycles"),
    ("_fitting.default_network", "MOST_PERIODS", 0, "weekends in a year of days"),
    ("_fitting.linked_network", "NOISE_RANGE", np.inf, "growth by 3,000, its top fifth"),
    ("_fitting.default_network", "WINNING_MARGIN", -np.inf, GENERATED),
    ("_fitting.assemble", "DAMPING", 0, GENERATED),
    ("_fitting.structure", "SURE", 0, GENERATED),
    ("_fitting.structure", "MOST_CELLS", 0, "wave across 2 of 6 inputs"),
    ("_fitting.network", "STIFFNESS_PER_FEATURE", 0, GENERATED),
    ("_fitting.training", "WARM_UP_STEPS", 0, GENERATED),
    ("_fitting.training", "BEHIND", np.inf, "a chirp of 8 cycles"),
    ("_fitting.training", "SLOW", 0.01, GENERATED),
    ("_fitting.evidence", "HIDDEN_SHARE", 0, GENERATED),
    ("_fitting.evidence", "PRIOR_WEIGHTS", 1e-6, GENERATED),
    ("_fitting.evidence", "SEARCH_DECAY", 0, GENERATED),
    ("_fitting.evidence", "MAX_CHANGE", 1e6, GENERATED),
    ("_fitting.evidence", "ROWS_PER_INPUT", 0, "50 inputs, 100 rows"),
    ("_fitting.evidence", "POOLING_RANGE", 1, GENERATED),
    ("_fitting.evidence", "SHARPNESS_RANGE", 1, GENERATED),
    ("_fitting.evidence", "WIDEST", 1, GENERATED),
    ("_uncertainty.hidden_signal", "FEWEST_PARAMS", 0, "weak sine"),
    ("_uncertainty.hidden_signal", "USUAL_AGREEMENT", 0, GENERATED),
    ("_uncertainty.hidden_signal", "MOST_AT_JUMPS", 0, "a corner that jumps"),
    ("_uncertainty.posterior", "OF_DISAGREEMENT", 1, GENERATED),
    ("_uncertainty.posterior", "WORST_BIAS", 0, "logarithm, band"),
    ("_uncertainty.drift", "PER_DEPARTURE", 0, "past the edge"),
    ("_uncertainty.drift", "PER_STEEPENING", 0, "past the edge"),
    ("_uncertainty.drift", "PER_MEAN_ERROR", 0, "past the edge"),
    ("_uncertainty.drift", "MOST_RANGES", 1e6, "past the edge"),
    ("_uncertainty.drift", "PER_BEND", 0, "off the inputs' line"),
]


def trial(data, index):
    """Coverage and interval score of the confidence intervals, on one problem or data set."""
    if data == GENERATED:
        result = measure(generate(index), repeats=2)
        return result.confidence, result.confidence_score
    if data in hard_cases.CASES:
        return hard_cases.run(data, index)[:2]
    X, y, X_new, mean = far_from_data.draw(data, index, 0, held_out=False)
    limits = LogisticSumRegressor(random_state=0).fit(X, y).predict_interval(X_new)
    return covered(limits, mean).mean(), interval_score(limits, mean)


def trial_with(module, name, value, data, index):
    with patch(f"sklearn_nlci.{module}.{name}", value):
        return trial(data, index)


def main():
    args = arguments(__doc__, trials=100, jobs=-1, matching="")
    parallel, indices, rows = Parallel(args.jobs), range(args.trials), []

    @cache
    def with_defaults(data):
        return np.transpose(parallel(delayed(trial)(data, k) for k in indices))

    for module, name, off, data in TRIALS:
        if not any(word in name for word in args.matching.split("|")):
            continue
        jobs = (delayed(trial_with)(module, name, off, data, k) for k in indices)
        (coverage, score), (coverage_off, score_off) = (
            with_defaults(data),
            np.transpose(parallel(jobs)),
        )
        # Data sets of one case share a scale. Different problems do not.
        average = np.mean if data in hard_cases.CASES else geometric_mean
        rows.append(
            {
                "constant": f"``{name}``",
                "value": f"{getattr(import_module(f'sklearn_nlci.{module}'), name):g}",
                "off": f"{off:g}",
                "data": data,
                "coverage": coverage.mean(),
                "coverage when off": coverage_off.mean(),
                "score when off": average(score_off) / average(score),
            }
        )
    report("constants", rows, args.save)


if __name__ == "__main__":
    main()
