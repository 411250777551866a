"""The Typer application and its commands."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import neurosite as ns
from neurosite.cli import connectomes, display, rerun
from neurosite.cli.options import (
    Adapt,
    ComputeOptionGroup,
    Data,
    FilterOptionGroup,
    LocalOptionGroup,
    ModelOptionGroup,
    Networks,
    NoReport,
    OptionalData,
    OptionalStr,
    OptionalStrList,
    OutputDirectory,
    Overwrite,
    ReadOptionGroup,
    Seed,
    Threshold,
    ViewOptionGroup,
    check_report,
    expand_option_groups,
    load_cohort_from_options,
    make_option,
)
from neurosite.support.errors import NeurositeError

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(connectomes.commands)
app.add_typer(rerun.commands)
ModelFile = Annotated[Path, Argument(metavar="FILE", help="A model from `neurosite train`.")]
Prevalence = Annotated[float | None, make_option("P", "For predictive values.")]
TrainingData = Annotated[
    list[Path] | None,
    make_option(
        "DATA", "The training scans, to find their participants; each view, then each --cohort."
    ),
]
DEMO_MODELS = ["log-ridge", "msainn", "cnn1d", "sae", "vae"]


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"neurosite {ns.__version__}")
        raise Exit


@app.callback()
def neurosite(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Leak-free classification of multi-site resting-state fMRI. For research, not diagnosis."""


def _load_cohort_for_models(
    data: list[Path] | None,
    views: ViewOptionGroup,
    modelling: ModelOptionGroup,
    reading: ReadOptionGroup,
    filtering: FilterOptionGroup,
    computing: ComputeOptionGroup,
) -> "ns.Cohort":
    """Validate the models and resources, so that errors come early, then load the cohort."""
    from neurosite.execution.resources import Resources
    from neurosite.models.base import merge_inputs
    from neurosite.models.model_resolution import check_view_support, resolve_models

    Resources(**computing.to_keywords()).validate()
    classifiers = resolve_models(modelling.model_names, **modelling.to_keywords()).values()
    check_view_support(
        classifiers, bool(views.features), bool(views.predictor), views.keep_incomplete
    )
    features = merge_inputs(classifiers).features
    cohort = load_cohort_from_options(
        data, reading, filtering, computing, features, **views.to_keywords()
    )
    display.log_cohort_summary(cohort)
    return cohort


@app.command()
def demo(out: OutputDirectory = Path("neurosite-demo"), overwrite: Overwrite = False) -> None:
    """Try it on a simulated cohort, offline, through to a report."""
    check_report(out)
    print("The data are simulated: these figures say nothing about autism.")
    cohort = ns.simulate(
        people=300, sites=5, regions=36, confounding=0.2, motion_effect=0.1, motion_confounding=0.5
    )
    settings = {"epochs": 20}
    result = ns.evaluate(
        cohort, DEMO_MODELS, folds=5, settings=settings, out=out, overwrite=overwrite, cache=False
    )
    display.print_result(result)
    print(f"Report: {ns.write_report(result)}")


@app.command()
def fetch(
    dataset: Annotated[str, Argument(help="abide or abide2")],
    dest: Annotated[Path, Argument(help="The output directory.")],
    atlas: Annotated[
        OptionalStr,
        make_option(
            "NAME",
            "aal, cc200 (default), cc400, dosenbach160, ez, ho or tt. For dcan: gordon (default), "
            "hcp, power or markov.",
        ),
    ] = None,
    pipeline: Annotated[
        OptionalStr,
        make_option("NAME", "ccs, cpac (default), dparsf, niak or dcan. abide2 has only dcan."),
    ] = None,
    strategy: Annotated[
        OptionalStr,
        make_option(
            "NAME", "filt_global (default), filt_noglobal, nofilt_global or nofilt_noglobal."
        ),
    ] = None,
    base_url: Annotated[OptionalStr, make_option("URL", "A mirror of the public bucket.")] = None,
    jobs: Annotated[int, Option(help="Downloads at a time.")] = 8,
) -> None:
    """Download the time series of ABIDE I or II, and their table. Run it again to resume."""
    from neurosite.datasets.download import ABIDE_TERMS_OF_USE, DCAN

    options: dict[str, Any] = {"atlas": atlas, "base_url": base_url}
    fetch_dataset: Callable[..., Any]
    if dataset.casefold() == "abide":
        fetch_dataset = ns.fetch_abide
        options |= {"pipeline": pipeline, "strategy": strategy}
    elif dataset.casefold() != "abide2":
        raise NeurositeError(f"There is no dataset {dataset!r} to fetch. Use abide or abide2.")
    elif strategy or pipeline not in (None, DCAN):
        raise NeurositeError(f"abide2 has only `pipeline={DCAN!r}`, and no `strategy`.")
    else:
        fetch_dataset = ns.fetch_abide2
    print(ABIDE_TERMS_OF_USE, flush=True)
    download = fetch_dataset(dest, jobs=jobs, **{name: v for name, v in options.items() if v})
    print(f"{download.downloaded_count} files downloaded, {download.existing_count} already there.")
    print(f"Scans: {download.directory}")


@app.command()
@expand_option_groups
def check(
    data: OptionalData = None,
    *,
    all_ids: Annotated[bool, Option("--all-ids", help="Do not truncate lists of IDs.")] = False,
    views: ViewOptionGroup,
    reading: ReadOptionGroup,
    filtering: FilterOptionGroup,
    local: LocalOptionGroup,
) -> None:
    """Show what was found, and what is wrong with it. Run this first."""
    try:
        cohort = load_cohort_from_options(data, reading, filtering, local, **views.to_keywords())
    except NeurositeError:
        # If only the labels are invalid, the scans can still be described.
        with suppress(NeurositeError):
            display.print_cohort(
                load_cohort_from_options(data, reading, filtering, local, labels="optional"),
                all_ids=all_ids,
            )
        raise
    display.print_cohort(cohort, all_ids=all_ids)


@app.command()
def models(
    name: Annotated[OptionalStr, Argument(help="Explain this model's settings.")] = None,
) -> None:
    """List the models, their settings and defaults."""
    if name:
        display.print_model_settings(ns.make_model(name))
    else:
        display.print_models()


@app.command()
@expand_option_groups
def evaluate(
    data: OptionalData = None,
    *,
    out: OutputDirectory,
    cv: Annotated[
        OptionalStr, make_option("KIND", "kfold (default), leave-site-out or within-site.")
    ] = None,
    folds: Annotated[int | None, make_option("K", "10 by default; 5 within sites.")] = None,
    repeats: Annotated[int, make_option("R", "Repeats, each with new folds.")] = 1,
    seed: Seed = 0,
    splits: Annotated[Path | None, make_option("CSV", "Use the folds of an earlier run.")] = None,
    permutations: Annotated[int, make_option("N", "Shuffles for a permutation test.")] = 0,
    networks: Networks = None,
    prevalence: Prevalence = None,
    threshold: Threshold = None,
    adapt: Adapt = None,
    overwrite: Overwrite = False,
    no_report: NoReport = False,
    no_baseline: Annotated[bool, Option("--no-baseline", help="Skip the confounds model.")] = False,
    no_unseen_sites: Annotated[
        bool, Option("--no-unseen-sites", help="Do not also leave each site out.")
    ] = False,
    views: ViewOptionGroup,
    modelling: ModelOptionGroup,
    reading: ReadOptionGroup,
    filtering: FilterOptionGroup,
    computing: ComputeOptionGroup,
) -> None:
    """Cross-validate models on the same folds. Run it again to resume or extend."""
    check_report(out, no_report=no_report)
    cohort = _load_cohort_for_models(data, views, modelling, reading, filtering, computing)
    result = ns.evaluate(
        cohort, modelling.model_names, cv=cv, folds=folds, repeats=repeats, seed=seed,
        splits=splits, permutations=permutations, prevalence=prevalence, adapt=adapt,
        baseline=not no_baseline, threshold=threshold, unseen_sites=not no_unseen_sites,
        out=out, overwrite=overwrite,
        networks=networks, **modelling.to_keywords(), **computing.to_keywords(),
    )  # fmt: skip
    display.print_result(result)
    print(f"Results: {out}" if no_report else f"Report: {ns.write_report(result)}")


@app.command()
def report(
    directory: Annotated[Path, Argument(metavar="DIR", help="A directory of results.")],
) -> None:
    """Draw DIR/report.html again."""
    print(f"Report: {ns.write_report(directory)}")


@app.command()
@expand_option_groups
def train(
    data: OptionalData = None,
    *,
    out: Annotated[Path, make_option("FILE", "The model file to write.")],
    threshold: Threshold = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    views: ViewOptionGroup,
    modelling: ModelOptionGroup,
    reading: ReadOptionGroup,
    filtering: FilterOptionGroup,
    computing: ComputeOptionGroup,
) -> None:
    """Fit one model on the whole cohort, and save it."""
    from neurosite.analyses.spec import RunContext
    from neurosite.analyses.training.run import run_training
    from neurosite.analyses.training.spec import TrainingSpec
    from neurosite.support.files import check_output_file

    check_output_file(out, overwrite=overwrite)
    cohort = _load_cohort_for_models(data, views, modelling, reading, filtering, computing)
    spec = TrainingSpec(
        cohort, modelling.model_names, threshold=threshold, seed=seed, **modelling.to_keywords()
    )
    model = run_training(spec, RunContext(out, overwrite, **computing.to_keywords()))
    print(f"{display.format_training_summary(model.card)} Model: {out}")
    display.print_exclusions(cohort)


@app.command()
@expand_option_groups
def predict(
    file: ModelFile,
    data: OptionalData = None,
    *,
    out: Annotated[Path, make_option("CSV", "The table of predictions to write.")],
    threshold: Threshold = None,
    adapt: Adapt = None,
    training_data: TrainingData = None,
    overwrite: Overwrite = False,
    views: ViewOptionGroup,
    reading: ReadOptionGroup,
    filtering: FilterOptionGroup,
    local: LocalOptionGroup,
) -> None:
    """Apply a saved model to one scan or a directory."""
    model = ns.load_model(file)
    options = (
        reading.to_keywords() | views.to_keywords() | filtering.to_keywords() | local.to_keywords()
    )
    table = ns.predict(
        model, data or (), adapt=adapt, threshold=threshold, training_data=training_data or None,
        out=out, overwrite=overwrite, **options,
    )  # fmt: skip
    print(f"{display.format_prediction_summary(model.card, table)} Predictions: {out}")


@app.command()
@expand_option_groups
def validate(
    file: ModelFile,
    data: OptionalData = None,
    *,
    out: OutputDirectory,
    threshold: Threshold = None,
    prevalence: Prevalence = None,
    adapt: Adapt = None,
    training_data: TrainingData = None,
    overwrite: Overwrite = False,
    no_report: NoReport = False,
    views: ViewOptionGroup,
    reading: ReadOptionGroup,
    filtering: FilterOptionGroup,
    local: LocalOptionGroup,
) -> None:
    """Test a saved model on another labelled cohort."""
    check_report(out, no_report=no_report)
    result = ns.validate(
        file, data or (), adapt=adapt, threshold=threshold, prevalence=prevalence,
        training_data=training_data or None, out=out, overwrite=overwrite,
        **reading.to_keywords(), **views.to_keywords(), **filtering.to_keywords(),
        **local.to_keywords(),
    )  # fmt: skip
    display.print_validation(result)
    print(f"Results: {out}" if no_report else f"Report: {ns.write_report(result)}")


@app.command()
def compare(
    results: Annotated[list[Path], Argument(metavar="DIR DIR...", help="Directories of results.")],
    out: OutputDirectory,
    model: Annotated[
        OptionalStrList, make_option("NAME", "Compare only this model; repeatable.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Test whether runs on the same participants and folds differ."""
    check_report(out)
    comparison = ns.compare(results, model=model or (), out=out, overwrite=overwrite)
    display.print_comparison(comparison)
    print(f"Report: {ns.write_report(comparison)}")


@app.command()
@expand_option_groups
def reproduce(
    study: Annotated[str, Argument(metavar="STUDY", help="msainn, mixup or field.")],
    data: Data,
    out: OutputDirectory,
    quick: Annotated[bool, Option("--quick", help="A few epochs and folds, as a test.")] = False,
    full_sweeps: Annotated[
        bool, Option("--full-sweeps", help="Finer grids for msainn; all epochs for field.")
    ] = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    *,
    reading: ReadOptionGroup,
    filtering: FilterOptionGroup,
    computing: ComputeOptionGroup,
) -> None:
    """Rebuild a paper's tables and figures, or run every model on the same folds."""
    from neurosite.analyses.reproduction.spec import check_study_name

    check_study_name(study)
    cohort = load_cohort_from_options(data, reading, filtering, computing)
    display.log_cohort_summary(cohort)
    reproduced = ns.reproduce(
        study, cohort, out, quick=quick, full_sweeps=full_sweeps, seed=seed, overwrite=overwrite,
        **computing.to_keywords(),
    )  # fmt: skip
    display.print_reproduction(reproduced)
