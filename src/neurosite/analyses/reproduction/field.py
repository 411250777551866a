"""Declare the study of every model on the same folds, beside its published accuracy."""

from neurosite.analyses.reproduction import mixup, msainn
from neurosite.analyses.reproduction.study import (
    MAIN_EXPERIMENT,
    UNSEEN_SITES_EXPERIMENT,
    ComputeBudget,
    Study,
    StudyRow,
    StudyTable,
    make_experiment_spec,
)
from neurosite.cohort.cohort import Cohort
from neurosite.models.base import Classifier
from neurosite.models.linear.confounds import Confounds
from neurosite.models.registry import DEFAULT_MODEL, MODELS, make_model

BNT_LOG_MODEL = "bnt-log"
# The networks that the two papers propose or ablate always train for their default epochs.
PAPER_NETWORKS = (*msainn.PUBLISHED_METRICS, *mixup.PROPOSED_MODELS)
# Without a GPU these train for fewer epochs. Neither group is then run at unseen sites.
CPU_EPOCHS = {
    "heinsfeld": 25,
    **dict.fromkeys(("diagnet", "saenet", "fscore-ae"), 10),
    **dict.fromkeys(("transformer", "cgcn"), 5),
    **dict.fromkeys(("bnt", BNT_LOG_MODEL, "brainnetcnn"), 4),
}
PUBLISHED_ACCURACIES = {
    **{name: figures[0] for name, figures in msainn.PUBLISHED_METRICS.items()},
    **{
        name: metrics["accuracy"]
        for name, metrics in mixup.PUBLISHED_METRICS.items()
        if "accuracy" in metrics
    },
    **dict(msainn.OTHER_METHODS.values()),
    "mida": 72.7,
}
MODEL_NOTES = {
    "cgcn": "Published for leave-site-out",
    "mida": "Published with phenotypes",
    "transformer": "Published for structural networks",
    BNT_LOG_MODEL: "bnt on matrix logarithms",
}


def build_study(cohort: Cohort, budget: ComputeBudget) -> Study:
    models: dict[str, Classifier] = {name: make_model(name) for name in MODELS}
    models[BNT_LOG_MODEL] = make_model("bnt", connectome="log")
    del models[Confounds.name]  # every experiment has it
    models = {
        name: model
        for name, model in models.items()
        if model.get_inputs().supports_view(cohort.views[0])
    }
    notes = {
        name: [MODEL_NOTES[name]] if name in MODEL_NOTES else []
        for name in (*models, Confounds.name)
    }
    is_limited = not (budget.full_sweeps or budget.has_gpu)
    epoch_limits = CPU_EPOCHS if is_limited else {}
    for name in epoch_limits.keys() & models.keys():
        if epoch_limits[name] < (default_epochs := int(str(models[name].get_settings()["epochs"]))):
            models[name] = models[name].with_settings(epochs=epoch_limits[name])
            notes[name].insert(0, f"{epoch_limits[name]} of {default_epochs} epochs")

    experiments = {MAIN_EXPERIMENT: make_experiment_spec(cohort, models)}
    if len(set(cohort.sites)) > 2:
        slow_names = {*PAPER_NETWORKS, *CPU_EPOCHS} if is_limited else set()
        fast_models = {name: model for name, model in models.items() if name not in slow_names}
        experiments[UNSEEN_SITES_EXPERIMENT] = make_experiment_spec(
            cohort, fast_models, "leave-site-out"
        )
    rows = [
        StudyRow(
            name,
            MAIN_EXPERIMENT,
            name,
            {"accuracy": PUBLISHED_ACCURACIES[name]} if name in PUBLISHED_ACCURACIES else {},
            None,
            note,
        )
        for name, note in ((name, ". ".join(sentences)) for name, sentences in notes.items())
    ]
    table = StudyTable(
        "field", "Every model", ("accuracy",), rows, True, reference_model=DEFAULT_MODEL
    )
    title = "The field's models on the same folds"
    return Study(
        title, experiments, [table], msainn.build_adversary_claims(), "The cohort's connectomes"
    )
