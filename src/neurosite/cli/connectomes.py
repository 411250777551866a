"""The commands that analyse connectomes without fitting a classifier."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

import neurosite as ns
from neurosite.cli import display
from neurosite.cli.options import (
    Data,
    FilterOptionGroup,
    LocalOptionGroup,
    Networks,
    NoReport,
    OptionalStr,
    OutputDirectory,
    Overwrite,
    ReadOptionGroup,
    check_report,
    expand_option_groups,
    load_cohort_from_options,
    make_option,
)

commands = Typer()
Connectome = Annotated[str, make_option("KIND", "fisher-z, pearson, spearman, partial or log.")]


@commands.command()
@expand_option_groups
def contrast(
    data: Data,
    out: OutputDirectory,
    networks: Networks = None,
    connectome: Connectome = "fisher-z",
    permutations: Annotated[int, make_option("N", "Replicates of the wild bootstrap.")] = 5000,
    edge_threshold: Annotated[
        float, make_option("T", "The |t| at which edges form components.")
    ] = 3.1,
    seed: Annotated[int, Option(help="Seed of the bootstrap.")] = 0,
    overwrite: Overwrite = False,
    no_report: NoReport = False,
    *,
    reading: ReadOptionGroup,
    filtering: FilterOptionGroup,
    local: LocalOptionGroup,
) -> None:
    """Test which edges, regions and networks differ, with error control."""
    from neurosite.analyses.contrast.run import run_contrast
    from neurosite.analyses.contrast.spec import ContrastSpec
    from neurosite.analyses.contrast.text import build_contrast_answers, build_contrast_cautions
    from neurosite.analyses.spec import RunContext
    from neurosite.features.connectomes import resolve_connectome_feature

    spec = ContrastSpec(data, networks, connectome, permutations, edge_threshold, seed)
    check_report(out, no_report=no_report)
    cohort = load_cohort_from_options(
        data, reading, filtering, local, [resolve_connectome_feature(connectome)]
    )
    display.log_cohort_summary(cohort)
    context = RunContext(out, overwrite, **local.to_keywords())
    result = run_contrast(replace(spec, cohort=cohort), context)
    display.print_paragraphs([*build_contrast_answers(result), *build_contrast_cautions(result)])
    print(f"Results: {out}" if no_report else f"Report: {ns.write_report(result)}")


@commands.command()
@expand_option_groups
def export(
    data: Data,
    out: Annotated[Path, make_option("FILE", "Ending in .parquet, .csv, .npz or .mat.")],
    connectome: Connectome = "pearson",
    harmonize: Annotated[
        OptionalStr, make_option("combat", "Remove site effects, for description.")
    ] = None,
    overwrite: Overwrite = False,
    *,
    reading: ReadOptionGroup,
    filtering: FilterOptionGroup,
    local: LocalOptionGroup,
) -> None:
    """Write connectomes with IDs, edge names and the table, for other tools."""
    from neurosite.analyses.export.run import check_export_path, run_export
    from neurosite.analyses.export.spec import ExportSpec
    from neurosite.analyses.spec import RunContext
    from neurosite.features.connectomes import resolve_connectome_feature

    spec = ExportSpec(data, connectome, harmonize)
    check_export_path(out, overwrite=overwrite)
    features = [resolve_connectome_feature(connectome)]
    cohort = load_cohort_from_options(data, reading, filtering, local, features, labels="optional")
    display.log_cohort_summary(cohort)
    run_export(replace(spec, cohort=cohort), RunContext(out, overwrite, **local.to_keywords()))
    print(f"Connectomes: {out}")
    display.print_exclusions(cohort)
