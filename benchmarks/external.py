"""Train on ABIDE I's cc200 and validate on ABIDE II, beside ABIDE II's own cross-validation.

The scans of ABIDE II are mapped from Gordon's parcels onto the model's atlas, and no model is
adapted to them.
"""

import argparse
from pathlib import Path

import pandas as pd

import neurosite as ns
from neurosite.results.metrics import ModelMetrics


def summarize_result(result: ns.Result, name: str) -> dict[str, str]:
    metrics: ModelMetrics = result.metrics[name]
    auc, predictions = metrics.auc, result.predictions
    controls = predictions[(predictions["model"] == name) & (predictions["label"] == 0)]
    return {
        "AUC (95% CI)": f"{auc.estimate:.3f} ({auc.low:.3f} to {auc.high:.3f})",
        "Balanced accuracy (%)": f"{100 * metrics.balanced_accuracy.estimate:.1f}",
        "Controls classified as autistic (%)": f"{100 * controls['predicted'].mean():.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("abide", type=Path, help="ABIDE I's directory of cc200 series")
    parser.add_argument("abide2", type=Path, help="ABIDE II's directory")
    parser.add_argument("models", nargs="*", default=["log-ridge"])
    parser.add_argument("--atlas", type=Path, required=True, help="Gordon's label image")
    parser.add_argument(
        "--duplicates", type=Path, required=True,
        help="a CSV whose column abide2_id lists the scans that ABIDE I also has",
    )  # fmt: skip
    parser.add_argument(
        "--no-cross-validation", action="store_true", help="skip ABIDE II's own cross-validation"
    )
    arguments = parser.parse_args()
    duplicates = ",".join(pd.read_csv(arguments.duplicates, dtype=str)["abide2_id"])
    options = {"atlas": arguments.atlas, "where": f"subject!={duplicates}"}
    training, rows = ns.load_cohort(arguments.abide), []

    def add_row(name: str, design: str, result: ns.Result) -> None:
        count = result.run.cohort.people
        rows.append({"Model": name, "Design": design, "n": count} | summarize_result(result, name))
        if len(rows) == 1:
            print("", *rows[0], "", sep=" | ")
        print("", *rows[-1].values(), "", sep=" | ", flush=True)

    for name in arguments.models:
        result = ns.validate(ns.train(training, name), arguments.abide2, **options)
        add_row(name, "Trained on ABIDE I", result)
    if not arguments.no_cross_validation:
        cohort = ns.load_cohort(arguments.abide2, **options)
        for name in arguments.models:
            add_row(name, "Ten folds of ABIDE II", ns.evaluate(cohort, name, baseline=False))


if __name__ == "__main__":
    main()
