"""Coverage of the default network over generated problems. See problems.py."""

import warnings
from typing import NamedTuple

import numpy as np
from harness import arguments, covered, interval_score, report
from joblib import Parallel, delayed
from problems import generate

from sklearn_nlci import LogisticSumRegressor


class Result(NamedTuple):
    """Means over a problem's data sets."""

    confidence: float
    prediction: float
    confidence_score: float
    warned: float


def measure(problem, repeats):
    runs = []
    for repeat in range(repeats):
        data = problem.draw(repeat)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = LogisticSumRegressor(random_state=repeat).fit(data.X, data.y)
        confidence = model.predict_interval(data.X_new)
        prediction = model.predict_interval(data.X_new, kind="prediction")
        runs.append(
            Result(
                covered(confidence, data.mean_new).mean(),
                covered(prediction, data.y_new).mean(),
                interval_score(confidence, data.mean_new),
                bool(caught),
            )
        )
    return Result(*np.mean(runs, axis=0))


def summary(label, results):
    columns = Result(*np.transpose(results))
    return {
        "problems": label,
        "number": len(results),
        "confidence": columns.confidence.mean(),
        "under 0.90": int(np.sum(columns.confidence < 0.9)),
        "least": columns.confidence.min(),
        "prediction": columns.prediction.mean(),
        "fits that warned": f"{columns.warned.mean():.1%}",
    }


def main():
    args = arguments(__doc__, problems=200, repeats=20, jobs=-1, families="tuning", noise="")
    held_out = {"tuning": False, "held-out": True}[args.families]
    problems = [generate(k, held_out, args.noise) for k in range(args.problems)]
    results = Parallel(args.jobs)(delayed(measure)(problem, args.repeats) for problem in problems)
    for k in np.argsort([result.confidence for result in results])[:12]:
        print(f"{results[k].confidence:.3f}, warned {results[k].warned:.0%}: {k}, {problems[k]}")
    rows = [summary("all", results)]
    for noise in sorted({problem.noise for problem in problems}):
        own = [result for result, problem in zip(results, problems) if problem.noise == noise]
        rows.append(summary(f"{noise} noise", own))
    report("generated_coverage", rows, args.save)


if __name__ == "__main__":
    main()
