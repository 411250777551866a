"""Declare the MS-AINN paper's tables 2 to 5 and its sweeps."""

from neurosite.analyses.reproduction.study import (
    MAIN_EXPERIMENT,
    UNSEEN_SITES_EXPERIMENT,
    Claim,
    ComputeBudget,
    Study,
    StudyRow,
    StudyTable,
    SweepPanel,
    make_experiment_spec,
)
from neurosite.cohort.cohort import Cohort
from neurosite.models.base import Classifier
from neurosite.models.registry import make_model

# The paper's precision, recall and F1 appear to be means over the two classes.
METRICS = ("accuracy", "auc", "macro_precision", "balanced_accuracy", "macro_f1", "site_accuracy")
PUBLISHED_METRICS = {
    "cnn1d": (72.77, 77.85, 73.59, 72.49, 72.32, 21.39),
    "msainn": (75.56, 78.99, 76.60, 75.36, 75.20, 15.76),
    "mlp": (72.23, 75.70, 73.90, 71.88, 71.37, 37.04),
    "msainn-mlp": (74.20, 76.51, 75.55, 73.79, 73.52, 18.73),
    "cnn2d": (71.37, 76.17, 73.47, 71.01, 70.41, 37.54),
    "msainn-cnn2d": (74.12, 77.10, 74.79, 73.97, 73.78, 18.58),
}
OTHER_METHODS = {
    "GCN (2018)": ("population-gcn", 70.40),
    "ASD-DiagNet (2019)": ("diagnet", 70.30),
    "Extra-Trees attention selection (2020)": ("extra-trees", 72.20),
    "Self-attention (2021)": ("transformer", 72.48),
    "cGCN (2021; published for leave-site-out)": ("cgcn", 71.60),
    "Autoencoder with feature selection (2022)": ("fscore-ae", 70.90),
}
PUBLISHED_AT_512 = {"msainn": 75.11, "msainn-mlp": 74.20, "msainn-cnn2d": 74.12}
ENCODERS = {"msainn": "cnn1d", "msainn-mlp": "mlp", "msainn-cnn2d": "cnn2d"}
ENCODER_LABELS = {"cnn1d": "1-D CNN", "mlp": "MLP", "cnn2d": "2-D CNN"}
LITERAL_SETTINGS = {"alternation": "epoch", "reduction": "sum", "cosine": "signed"}
COARSE_WIDTHS, FULL_WIDTHS = (None, 2048, 512, 128), (None, 2048, 1024, 512, 256, 128, 64)
COARSE_FRACTIONS, FULL_FRACTIONS = (
    (0.1, 0.3, 0.6, 1.0),
    tuple(tenths / 10 for tenths in range(1, 11)),
)


def build_adversary_claims() -> list[Claim]:
    return [
        Claim(f"Does the adversary {verb} of {encoder}?", MAIN_EXPERIMENT, name, encoder, metric)
        for name, encoder in ENCODERS.items()
        for verb, metric in [
            ("lower the site accuracy", "site_accuracy"),
            ("raise the accuracy", "accuracy"),
            ("raise the AUC", "auc"),
        ]
    ]


def build_study(cohort: Cohort, budget: ComputeBudget) -> Study:
    models: dict[str, Classifier] = {name: make_model(name) for name in ENCODERS.values()}
    models["msainn"] = make_model("msainn")
    # The paper's tables 3 and 4 and its sweep of widths appear to come before feature selection.
    models |= {name: make_model(name, site_feature_share=1.0) for name in list(ENCODERS)[1:]}
    models["msainn-literal"] = make_model("msainn", **LITERAL_SETTINGS)
    models["log-ridge"] = make_model("log-ridge")

    def register_variant(base: str, width: int | None, fraction: float) -> str:
        model = make_model(base, autoencoder_width=width, site_feature_share=fraction)
        equal_names = (
            name
            for name, existing in models.items()
            if existing.get_settings() == model.get_settings()
        )
        name = next(equal_names, f"{base}-width-{width or 'none'}-share-{fraction:g}")
        models.setdefault(name, model)
        return name

    def build_row(label: str, name: str, source: str | None = None) -> StudyRow:
        return StudyRow(
            label,
            MAIN_EXPERIMENT,
            name,
            dict(zip(METRICS, PUBLISHED_METRICS[source or name], strict=True)),
        )

    plain_rows = {name: build_row(label, name) for name, label in ENCODER_LABELS.items()}
    width_rows, width_panels = [], []
    for base, encoder in ENCODERS.items():
        rows_by_width = {
            str(width): StudyRow(
                f"{base}, {width or 'no autoencoder'}",
                MAIN_EXPERIMENT,
                register_variant(base, width, 1.0),
                {"accuracy": PUBLISHED_AT_512[base]} if width == 512 else {},
            )
            for width in (FULL_WIDTHS if budget.full_sweeps else COARSE_WIDTHS)
        }
        label = ENCODER_LABELS[encoder]
        systems = {width: row.label for width, row in rows_by_width.items()}
        width_rows += [plain_rows[encoder], *rows_by_width.values()]
        width_panels.append(SweepPanel(label, "Autoencoder width", "accuracy", systems, label))
    published_by_fraction = {
        0.3: build_row("", "msainn").published,
        1.0: {"accuracy": PUBLISHED_AT_512["msainn"]},
    }
    rows_by_percentage = {
        100 * fraction: StudyRow(
            f"{fraction:.0%} kept",
            MAIN_EXPERIMENT,
            register_variant("msainn", 512, fraction),
            published_by_fraction.get(fraction, {}),
        )
        for fraction in (FULL_FRACTIONS if budget.full_sweeps else COARSE_FRACTIONS)
    }
    baseline, proposed = plain_rows["cnn1d"], build_row("MS-AINN", "msainn")
    fraction_systems = {percentage: row.label for percentage, row in rows_by_percentage.items()}
    fraction_panels = tuple(
        SweepPanel(baseline.label, "Site features kept (%)", key, fraction_systems, baseline.label)
        for key in ("accuracy", "auc")
    )
    literal = build_row("MS-AINN, literal reading", "msainn-literal", "msainn")
    mlp_rows = [plain_rows["mlp"], build_row("MS-AINN-MLP", "msainn-mlp")]
    cnn2d_rows = [plain_rows["cnn2d"], build_row("MS-AINN-CNN (2D)", "msainn-cnn2d")]
    other_rows = []
    for label, (name, accuracy) in OTHER_METHODS.items():
        if (model := make_model(name)).get_inputs().supports_view(cohort.views[0]):
            models[name] = model
            other_rows.append(StudyRow(label, MAIN_EXPERIMENT, name, {"accuracy": accuracy}))
    other_rows += [proposed, StudyRow("log-ridge", MAIN_EXPERIMENT, "log-ridge")]
    sweep_metrics = ("accuracy", "auc", "site_accuracy")
    tables = [
        StudyTable("table-2", "Table 2: the 1-D CNN", METRICS, [baseline, proposed, literal]),
        StudyTable("table-3", "Table 3: the MLP", METRICS, mlp_rows),
        StudyTable("table-4", "Table 4: the 2-D CNN", METRICS, cnn2d_rows),
        StudyTable("table-5", "Table 5: other methods", ("accuracy",), other_rows),
        StudyTable(
            "figure-5",
            "Figure 5: the autoencoder's width",
            sweep_metrics,
            width_rows,
            sweep_panels=tuple(width_panels),
        ),
        StudyTable(
            "figure-6",
            "Figure 6: the share of site features kept",
            sweep_metrics,
            [baseline, *rows_by_percentage.values()],
            sweep_panels=fraction_panels,
        ),
    ]
    claims = build_adversary_claims()
    experiments = {MAIN_EXPERIMENT: make_experiment_spec(cohort, models)}
    if len(set(cohort.sites)) > 2:
        pairs = ENCODERS if budget.full_sweeps else {"msainn": "cnn1d", "msainn-mlp": "mlp"}
        tested = {name: models[name] for name in (*pairs.values(), *pairs, "log-ridge")}
        experiments[UNSEEN_SITES_EXPERIMENT] = make_experiment_spec(
            cohort, tested, "leave-site-out"
        )
        rows = [StudyRow(name, UNSEEN_SITES_EXPERIMENT, name) for name in tested]
        tables.append(
            StudyTable(
                UNSEEN_SITES_EXPERIMENT, "Not in the paper: unseen sites", ("accuracy", "auc"), rows
            )
        )
        claims += [
            Claim(
                f"Does it raise the {metric_name} of {encoder} at unseen sites?",
                UNSEEN_SITES_EXPERIMENT,
                name,
                encoder,
                key,
            )
            for name, encoder in pairs.items()
            for metric_name, key in [("accuracy", "accuracy"), ("AUC", "auc")]
        ]
    title = "A Multi-Site Anti-Interference Neural Network for ASD Classification"
    return Study(title, experiments, tables, claims, "Figure 1 and table 1", ("cnn1d", "msainn"))
