"""Declare the Mixup paper's comparisons. It gives few figures, so most published cells are NaN."""

from neurosite.analyses.reproduction.study import (
    MAIN_EXPERIMENT,
    Claim,
    ComputeBudget,
    Study,
    StudyRow,
    StudyTable,
    make_experiment_spec,
)
from neurosite.cohort.cohort import Cohort
from neurosite.models.registry import make_model

WITHIN_SITE_EXPERIMENT = "within-site"
PROPOSED_MODELS = ("sae", "vae")
METRICS = ("accuracy", "sensitivity", "specificity", "auc")
PUBLISHED_METRICS: dict[str, dict[str, float]] = {
    "sae": {"accuracy": 75.5, "minutes": 158},
    "vae": {"accuracy": 75.2, "minutes": 199},
    "diagnet": {"accuracy": 70.3, "minutes": 41},
    "saenet": {"accuracy": 70.8},
    "heinsfeld": {"accuracy": 70, "minutes": 360},
    "svm": {"minutes": 468},
    "random-forest": {"minutes": 17},
    "log-ridge": {},
}


def build_study(cohort: Cohort, budget: ComputeBudget) -> Study:
    models = {name: make_model(name) for name in PUBLISHED_METRICS}
    models["saenet"] = make_model("saenet", centre=False)  # as published
    rows = [
        StudyRow(name, MAIN_EXPERIMENT, name, published)
        for name, published in PUBLISHED_METRICS.items()
    ]
    claims = [
        Claim(f"Does {name} beat diagnet?", MAIN_EXPERIMENT, name, "diagnet")
        for name in PROPOSED_MODELS
    ]

    augmentation_rows = []
    for name in PROPOSED_MODELS:
        augmentation_rows.append(
            StudyRow(f"{name}, neighbours", MAIN_EXPERIMENT, name, PUBLISHED_METRICS[name])
        )
        for kind, description in [("random", "random pairs"), ("off", "no augmentation")]:
            models[f"{name}-{kind}"] = make_model(name, augmentation=kind)
            augmentation_rows.append(
                StudyRow(f"{name}, {description}", MAIN_EXPERIMENT, f"{name}-{kind}")
            )
            question = f"For {name}, do neighbours beat {description}?"
            claims.append(Claim(question, MAIN_EXPERIMENT, name, f"{name}-{kind}"))

    main_models = {name: models[name] for name in (*PROPOSED_MODELS, "log-ridge")}
    experiments = {
        MAIN_EXPERIMENT: make_experiment_spec(cohort, models),
        WITHIN_SITE_EXPERIMENT: make_experiment_spec(cohort, main_models, "within-site"),
    }
    site_rows = [
        StudyRow(f"{name}, all sites", WITHIN_SITE_EXPERIMENT, name) for name in main_models
    ]
    site_rows += [
        StudyRow(f"{name}, {site}", WITHIN_SITE_EXPERIMENT, name, site=site)
        for site in sorted(set(cohort.sites.tolist()))
        for name in main_models
    ]
    tables = [
        StudyTable("methods", "Ten folds over all sites", (*METRICS, "minutes"), rows, True),
        StudyTable("augmentation", "Kinds of augmentation", METRICS, augmentation_rows, True),
        StudyTable(WITHIN_SITE_EXPERIMENT, "Five folds within each site", METRICS[:3], site_rows),
    ]
    atlas_rows = []
    for index, view in enumerate(cohort.views[1:], start=1):
        experiments[f"view-{index + 1}"] = make_experiment_spec(
            cohort, main_models, view_index=index
        )
        atlas_rows += [
            StudyRow(f"{name}, {view.name}", f"view-{index + 1}", name) for name in main_models
        ]
    if atlas_rows:
        tables.append(StudyTable("atlases", "Other atlases", METRICS, atlas_rows, True))
    title = "Mixup with sparse and variational autoencoders"
    connectomes_title = "Table 1: anticorrelated connections"
    return Study(title, experiments, tables, claims, connectomes_title, maps_anticorrelation=True)
