"""Read the times in a pandas index, and check their order and spacing."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import product
from typing import Any

import numpy as np

SEPARATOR = re.compile(
    r"""
    [-/.,\s]+
    | ^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+  # a weekday adds nothing
    | (?<=\d)(?=[a-z]) | (?<=[a-z])(?=\d)      # 05JAN2020
    | (?<=^(19|20)\d\d)(?=\d\d$)               # 202001
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Dates as spreadsheets write them, once every separator has become a space.
DATE_FORMATS = dict.fromkeys(
    order.format(d="%d", m=month, y=year) + clock
    for order, month, year, clock in product(
        ("{m} {d} {y}", "{d} {m} {y}", "{y} {m} {d}", "{m} {y}", "{y} {m}", "{m} {d}", "{d} {m}"),
        ("%m", "%b", "%B"),
        ("%Y", "%y"),
        ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"),
    )
)


def index_step(series: Any) -> tuple[Any, Any] | None:
    """A pandas series' index as times and the step between them, if it can be continued."""
    readings, is_certain = _readings(series)
    for index in readings:
        step = _even_step(index) if index.is_monotonic_increasing and index.is_unique else None
        if step is not None:
            return (index, step) if is_certain else None
    if not readings:
        return None
    index = max(readings, key=lambda index: index.is_monotonic_increasing)
    widest = np.argmax(np.diff(index.asi8 if index.dtype.kind in "MO" else index))
    raise ValueError(
        "The series' index has a gap, or is not in even, rising steps; its longest step "
        f"is from {series.index[widest]} to {series.index[widest + 1]}. Sort it and fill the "
        "gap or, if its rows are consecutive after all, pass series.to_numpy()."
    )


def check_time_order(series: Any) -> None:
    """Refuse dates that are out of order. Numbers may just be labels from before a sort."""
    dates = [index for index in _readings(series)[0] if index.dtype.kind not in "iuf"]
    if dates and not any(index.is_monotonic_increasing for index in dates):
        raise ValueError("The rows are not in time order. Sort X and y by their index.")


def _readings(series: Any) -> tuple[list[Any], bool]:
    """The ways to read the index as times, and whether it says itself which is right."""
    if not hasattr(series, "iloc") or len(series) < 3:
        return [], False
    import pandas as pd

    index = series.index
    if isinstance(index, pd.CategoricalIndex):
        index = pd.Index(index.tolist())
    if isinstance(index, pd.PeriodIndex) or index.dtype.kind in "iufmM":
        return [index], True
    if index.inferred_type not in ("date", "datetime", "string"):
        return [], False
    dates = pd.to_datetime(index, format="ISO8601", errors="coerce")
    if dates.notna().any():
        return [dates], True
    return list(_text_readings(index.astype(str))), False


def _text_readings(labels: Any) -> Iterator[Any]:
    """Every format that fits all the labels: 01/02/2020 may be in January or in February."""
    import pandas as pd

    if labels.str.fullmatch(r"\d{4}[- ]?Q[1-4]|Q[1-4][- ]?\d{4}").all():
        quarters = [re.sub(r"(Q\d)(\d{4})", r"\2\1", re.sub("[- ]", "", text)) for text in labels]
        yield pd.PeriodIndex(quarters, freq="Q")
    labels = pd.Index([SEPARATOR.sub(" ", str(text)).strip() for text in labels])
    for date_format in DATE_FORMATS:
        # Python reads no day of a month without a year.
        year, dated = (
            ("", date_format) if "y" in date_format.lower() else ("1900 ", "%Y " + date_format)
        )
        with suppress(ValueError):
            datetime.strptime(year + labels[0], dated)  # far quicker to fail than pandas
            yield pd.to_datetime(year + labels, format=dated)


def _even_step(index: Any) -> Any:
    """The step of a rising index, or None if its steps differ."""
    import pandas as pd

    if isinstance(index, pd.DatetimeIndex):
        if frequency := index.freq or pd.DatetimeIndex(index, freq="infer").freq:
            return frequency
        # Months that are stamped in their middle have no frequency of their own.
        months = pd.DateOffset(months=max(round((index[1] - index[0]).days / 30.4), 1))
        return months if (index[:-1] + months == index[1:]).all() else None
    if isinstance(index, pd.PeriodIndex):
        steps = np.diff(index.asi8)
        return int(steps[0]) // index.freq.n if np.ptp(steps) == 0 else None
    steps = np.diff(index.to_numpy())
    return steps[0] if np.allclose(steps / steps.max(), 1, atol=1e-3) else None
