"""Write the files that every later release must open: python tests/released/store.py DIRECTORY

Run it once for each release, with that release installed. The data are random integers from a
frozen generator, so that they are the same on every platform.
"""

import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

import neurosite as ns

SUBJECT_COUNT, VOLUME_COUNT = 36, 30
LABELS = np.repeat([0, 1, 0, 1, 0, 1], [8, 4, 4, 8, 6, 6])
TARGETS = {
    "binary": {"label_column": "label"},
    "multiclass": {"label_column": "stage", "classes": "low,mid,high"},
    "continuous": {"target": "severity"},
}
# The forms in which new scans are given to each saved model.
SCAN_FORMS = ("complete", "flat_regions", "matrices", "matrices_flat_regions", "matrices_nan_edge")
EXPORT_SUFFIXES = (".csv", ".parquet", ".npz", ".mat")


@dataclass(frozen=True)
class CohortSpec:
    target: str = "binary"
    region_counts: tuple[int, ...] = (10, 4)
    has_measures: bool = False
    predictors: tuple[str, ...] = ()
    is_incomplete: bool = False


@dataclass(frozen=True)
class ModelSpec:
    model: str
    cohort: CohortSpec = field(default_factory=CohortSpec)
    options: dict = field(default_factory=dict)
    training_form: str = "complete"

    @property
    def scan_forms(self):
        if not self.cohort.region_counts:
            return SCAN_FORMS[:1]
        return SCAN_FORMS[:2] if self.model == "cgcn" else SCAN_FORMS


def generate_arrays(seed, region_count):
    """Return time series in which regions 0 and 1 are coupled in the positive class."""
    rng = np.random.RandomState(seed)
    scans = rng.randint(100, size=(SUBJECT_COUNT, VOLUME_COUNT, region_count)).astype(float)
    scans[:, :, 0] += LABELS[:, None] * scans[:, :, 1]
    table = {
        "label": LABELS,
        "site": np.repeat(["a", "b", "c"], 12),
        "age": rng.randint(8, 40, SUBJECT_COUNT),
        "sex": rng.choice(["M", "F"], SUBJECT_COUNT),
        "fiq": rng.randint(80, 130, SUBJECT_COUNT),
        "mean_fd": rng.randint(5, 30, SUBJECT_COUNT) / 100,
    }
    return scans, pd.DataFrame(table), rng


def build_cohort_of_0_2_0(seed=0):
    scans, table, _ = generate_arrays(seed, 14)
    return ns.cohort_from_arrays({"large": scans[:, :, :10], "small": scans[:, :, 10:]}, table)


def convert_scans(scans, form):
    """Return the scans of one view in a form of `SCAN_FORMS`."""
    scans, region_count = scans.copy(), scans.shape[2]
    if form.endswith("flat_regions") and region_count > 4:
        scans[::3, :, 1] = 0
        scans[::4, :, region_count - 2] = 0
    if not form.startswith("matrices"):
        return scans
    with np.errstate(invalid="ignore"):
        matrices = np.array([np.corrcoef(scan.T) for scan in scans]).round(5)
    if form.endswith("nan_edge"):
        matrices[::3, 0, 1] = matrices[::3, 1, 0] = np.nan
    return matrices


def build_cohort(spec, directory, seed=0, form="complete"):
    """Return a cohort. `directory` receives the scans of an incomplete one, which needs files."""
    scans, table, rng = generate_arrays(seed, sum(spec.region_counts) or 2)
    table.insert(0, "subject", [f"s{seed}{index:03}" for index in range(SUBJECT_COUNT)])
    table["severity"] = 20 + 10 * LABELS + rng.randint(12, size=SUBJECT_COUNT)
    table["stage"] = np.array(["low", "mid", "high"])[LABELS * (1 + np.arange(SUBJECT_COUNT) % 2)]
    table["hand"] = rng.choice(["Left", "Right", "Both"], SUBJECT_COUNT)
    options = TARGETS[spec.target] | {"predictor": spec.predictors}
    if spec.has_measures:
        values = rng.randint(20_000, 30_000, size=(SUBJECT_COUNT, 12)) / 10_000
        values[:, :3] += 0.5 * LABELS[:, None]
        values[5::9, 4] = np.nan
        measures = pd.DataFrame(values.round(4)).add_prefix("Thickness")
        options["features"] = measures.assign(subject=table["subject"])
    if not spec.region_counts:
        return ns.load_cohort(participants=table, jobs=1, **options)
    split_scans = np.split(scans, np.cumsum(spec.region_counts)[:-1], axis=2)
    views = {
        name: convert_scans(view, form)
        for name, view in zip(("large", "small"), split_scans, strict=False)
    }
    if not spec.is_incomplete:
        return ns.cohort_from_arrays(views, table, **options)
    paths = [Path(directory, f"{form}{seed}", name) for name in views]
    for view_index, (path, view) in enumerate(zip(paths, views.values(), strict=True)):
        path.mkdir(parents=True, exist_ok=True)
        for index, subject in enumerate(table["subject"]):
            if index % 7 != view_index + 1:
                np.save(path / f"{subject}.npy", view[index])
    if not form.startswith("matrices"):
        options["orientation"] = "time-by-region"
    return ns.load_cohort(paths, participants=table, keep_incomplete=True, jobs=1, **options)


def list_models():
    """Return a `ModelSpec` for each file name: every saved family, then combinations."""
    small = {"epochs": 2, "trees": 5, "volumes": 16, "components": 8}
    small |= dict.fromkeys(("dense_width", "autoencoder_width", "latent_width"), 8)

    def build_spec(name, cohort=None, training_form="complete", settings=None, **options):
        valid = ns.make_model(name).get_settings()
        settings = {key: small[key] for key in small if key in valid} | (settings or {})
        return ModelSpec(
            name, cohort or CohortSpec(), {"settings": settings, **options}, training_form
        )

    specs = {
        name: build_spec(name)
        for name, model in ns.MODELS.items()
        if not model.stores_training_data
    }
    combat, grid = {"harmonize": "combat"}, {"tune": {"connectome": ["log", "partial"]}}
    for target in ("multiclass", "continuous"):
        for name in ("log-ridge", "confounds", "svm", "random-forest", "cpm", "tangent", "sae"):
            specs[f"{name}-{target}"] = build_spec(name, CohortSpec(target))
        specs[f"log-ridge-combat-{target}"] = build_spec("log-ridge", CohortSpec(target), **combat)
    for target in TARGETS:
        cohort = CohortSpec(target, has_measures=True, predictors=("age", "hand"))
        specs[f"log-ridge-tables-{target}"] = build_spec("log-ridge", cohort)
    incomplete = CohortSpec(has_measures=True, is_incomplete=True)
    return specs | {
        "log-ridge-64-regions": build_spec("log-ridge", CohortSpec(region_counts=(64,))),
        "log-ridge-100-regions": build_spec("log-ridge", CohortSpec("continuous", (100, 20))),
        "msainn-log": build_spec("msainn-log", CohortSpec(region_counts=(20,))),
        "log-ridge-pearson": build_spec("log-ridge", settings={"connectome": "pearson"}),
        "log-ridge-spearman": build_spec("log-ridge", settings={"connectome": "spearman"}),
        "svm-partial": build_spec("svm", settings={"connectome": "partial"}),
        "log-ridge-flat-regions": build_spec("log-ridge", training_form="flat_regions"),
        "log-ridge-nan-edge": build_spec("log-ridge", training_form="matrices_nan_edge"),
        "log-ridge-combat-tuned": build_spec("log-ridge", **combat, **grid),
        "svm-combat": build_spec("svm", **combat),
        "sae-combat-tuned": build_spec("sae", **combat, **grid),
        "log-ridge-measures-only": build_spec("log-ridge", CohortSpec("binary", (), True)),
        "log-ridge-tables-combat": build_spec("log-ridge", CohortSpec(has_measures=True), **combat),
        "log-ridge-incomplete": build_spec("log-ridge", CohortSpec(is_incomplete=True)),
        "log-ridge-incomplete-tables": build_spec("log-ridge", incomplete),
    }


def store_models(directory, scratch, specs):
    """Write each model, and beside it its predictions for each form of new scans."""
    directory.mkdir(parents=True, exist_ok=True)
    for name, spec in specs.items():
        cohort = build_cohort(spec.cohort, scratch, form=spec.training_form)
        ns.train(cohort, spec.model, jobs=1, **spec.options).save(directory / f"{name}.model")
        tables = {
            form: ns.predict(
                directory / f"{name}.model", build_cohort(spec.cohort, scratch, 1, form), jobs=1
            ).drop(columns="note")
            for form in spec.scan_forms
        }
        predictions = pd.concat(tables, names=["form"]).reset_index("form")
        predictions.to_csv(directory / f"{name}.csv", index=False, float_format="%.7g")


def store_results(directory, scratch):
    """Write the output directories of `evaluate`, `validate`, `compare` and `contrast`."""
    cohorts = {target: build_cohort(CohortSpec(target), scratch) for target in TARGETS}
    models = {
        "log-ridge": "log-ridge",
        "tuned": ns.Tuned(ns.Harmonized(ns.make_model("svm")), {"penalty": [1, 10]}, folds=2),
        "msainn": ns.make_model("msainn", epochs=2, dense_width=8),
    }
    tables = CohortSpec(has_measures=True, predictors=("age", "hand"), is_incomplete=True)
    runs = {
        "run": (cohorts["binary"], {"models": models, "repeats": 2, "permutations": 4}),
        "svm": (cohorts["binary"], {"models": "svm", "repeats": 2, "prevalence": 0.1}),
        "adapted": (cohorts["binary"], {"cv": "leave-site-out", "adapt": "unlabelled"}),
        "multiclass": (cohorts["multiclass"], {}),
        "continuous": (cohorts["continuous"], {"permutations": 4}),
        "tables": (build_cohort(tables, scratch), {}),
        "measures-only": (build_cohort(CohortSpec("binary", (), True), scratch), {}),
    }
    for name, (cohort, options) in runs.items():
        ns.evaluate(cohort, out=directory / name, jobs=1, **{"cv": 2} | options)
        shutil.rmtree(directory / name / "tasks")  # an old run need not resume
    ns.compare([directory / "run", directory / "svm"], out=directory / "comparison")
    for name, options in {
        "log-ridge": {"adapt": "unlabelled", "prevalence": 0.1},
        "log-ridge-multiclass": {},
        "log-ridge-tables-continuous": {},
    }.items():
        cohort = build_cohort(list_models()[name].cohort, scratch, seed=1)
        path = directory / "models" / f"{name}.model"
        ns.validate(path, cohort, out=directory / f"validation-{name}", jobs=1, **options)
    for target in ("binary", "continuous"):
        output_directory = directory / f"contrast-{target}"
        ns.contrast(cohorts[target], permutations=99, out=output_directory, jobs=1)
    for lock in directory.glob("*/.lock"):
        lock.unlink()


def store_exports(directory, scratch):
    """Write one view in each format, with and without ComBat, and in each kind of connectome."""
    directory.mkdir(parents=True)
    cohort = build_cohort(CohortSpec(region_counts=(10,)), scratch, form="flat_regions")
    for suffix in EXPORT_SUFFIXES:
        ns.export(cohort, directory / f"pearson{suffix}", jobs=1)
        ns.export(cohort, directory / f"combat{suffix}", harmonize="combat", jobs=1)
    for connectome in ("fisher-z", "spearman", "partial", "log"):
        ns.export(cohort, directory / f"{connectome}.npz", connectome=connectome, jobs=1)
    for target in ("multiclass", "continuous"):
        cohort = build_cohort(CohortSpec(target), scratch)
        ns.export(cohort, directory / f"two-views-{target}.npz", jobs=1)


def store_release(directory):
    with tempfile.TemporaryDirectory() as scratch:
        store_models(directory / "models", scratch, list_models())
        store_results(directory, scratch)
        store_exports(directory / "exports", scratch)


if __name__ == "__main__":
    store_release(Path(sys.argv[1]))
