"""The display name, format and scale of each metric."""

from typing import Literal, NamedTuple


class MetricKind(NamedTuple):
    """How a metric is displayed. `scale` selects the transformation used for its interval."""

    display_name: str
    format_spec: str = ".3f"
    scale: Literal["share", "correlation", "explained", "positive", "any"] = "share"

    @property
    def heading(self) -> str:
        return (
            self.display_name
            if self.display_name == "r"
            else self.display_name[0].upper() + self.display_name[1:]
        )


METRIC_KINDS = {
    "auc": MetricKind("AUC"),
    "balanced_accuracy": MetricKind("balanced accuracy", ".1%"),
    "sensitivity": MetricKind("sensitivity", ".1%"),
    "specificity": MetricKind("specificity", ".1%"),
    "accuracy": MetricKind("accuracy", ".1%"),
    "brier": MetricKind("Brier score"),
    "r": MetricKind("r", scale="correlation"),
    "r2": MetricKind("R²", scale="explained"),
    "mae": MetricKind("MAE", "units", "positive"),
    "bias": MetricKind("bias", "units", "any"),
    "coverage": MetricKind("coverage", ".1%"),
    "interval_width": MetricKind("interval width", "units", "positive"),
}


def get_metric_kind(metric: str) -> MetricKind:
    """Return the kind of `metric`, which may have the prefix "pooled_"."""
    kind = METRIC_KINDS.get(base_name := metric.removeprefix("pooled_"), MetricKind(base_name))
    return (
        kind if base_name == metric else kind._replace(display_name=f"pooled {kind.display_name}")
    )
