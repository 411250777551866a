"""Number formatting for reports. An undefined value is shown as a dash."""

import math
from collections.abc import Callable
from functools import partial

from neurosite.results.metric_kinds import get_metric_kind
from neurosite.results.metrics import Estimate

UNDEFINED = "–"
MIN_DISPLAYED_P = 0.0001
NumberFormatter = Callable[[float | None], str]


def format_number(value: float | None, format_spec: str = ".3f") -> str:
    """Format `value` by `format_spec`, or to three significant digits if that is "units"."""
    if value is None or math.isnan(value):
        return UNDEFINED
    if format_spec == "units":
        format_spec = f",.{max(2 - math.floor(math.log10(abs(value) or 1)), 0)}f"
        format_spec = "z.2g" if 0 < abs(value) < 1e-6 else format_spec
    return format(value, format_spec).replace("-", "−")


def format_percent(value: float | None) -> str:
    return format_number(value, ".1%")


def get_metric_formatter(metric: str) -> NumberFormatter:
    """Return the formatter of `metric`: a percentage for a rate, and otherwise a decimal."""
    return partial(format_number, format_spec=get_metric_kind(metric).format_spec)


def get_difference_formatter(metric: str) -> NumberFormatter:
    """Return the formatter of `metric`, with a plus sign before positive values."""
    formatter = get_metric_formatter(metric)
    return lambda value: ("+" if value and value > 0 else "") + formatter(value)


def format_interval(estimate: Estimate, formatter: NumberFormatter = format_number) -> str:
    if math.isnan(estimate.low):
        return UNDEFINED
    return f"{formatter(estimate.low)} to {formatter(estimate.high)}"


def format_estimate(estimate: Estimate | None, formatter: NumberFormatter = format_number) -> str:
    """Format an estimate and its confidence interval, as in `0.798 (0.771 to 0.824)`."""
    if estimate is None:
        return UNDEFINED
    point_estimate = formatter(estimate.estimate)
    return (
        point_estimate
        if math.isnan(estimate.low)
        else f"{point_estimate} ({format_interval(estimate, formatter)})"
    )


def format_inline_estimate(
    estimate: Estimate | None, formatter: NumberFormatter = format_number
) -> str:
    """Format an estimate for a sentence, as in `0.798 (95% CI 0.771 to 0.824)`."""
    if estimate is None or math.isnan(estimate.low):
        return format_estimate(estimate, formatter)
    return f"{formatter(estimate.estimate)} (95% CI {format_interval(estimate, formatter)})"


def format_p_value(value: float | None) -> str:
    if value is not None and value < MIN_DISPLAYED_P:
        return f"< {MIN_DISPLAYED_P}"
    return format_number(value, ".2g")


def format_p_statement(value: float | None) -> str:
    """Format a p-value for a sentence, as in `p = 0.03` or `p < 0.0001`."""
    is_bound = value is not None and value < MIN_DISPLAYED_P
    return f"p {'' if is_bound else '= '}{format_p_value(value)}"
