"""The command that runs the analysis in a TOML file."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Typer

import neurosite as ns
from neurosite.cli import display
from neurosite.cli.options import (
    ComputeOptionGroup,
    NoReport,
    OptionalStrList,
    Overwrite,
    check_report,
    expand_option_groups,
    make_option,
    parse_assignments,
)

commands = Typer()
SUMMARY_PRINTERS: dict[str, Callable[[Any], None]] = {
    "evaluate": display.print_result,
    "validate": display.print_validation,
    "compare": display.print_comparison,
}


@commands.command()
@expand_option_groups
def run(
    file: Annotated[
        Path, Argument(metavar="ANALYSIS.toml", help="From a directory of results, or your own.")
    ],
    *,
    out: Annotated[
        Path, make_option("DIR", "The directory of results; a file for train, predict and export.")
    ],
    data: Annotated[
        list[Path] | None, make_option("DATA", "Read these scans instead; one for each view.")
    ] = None,
    participants: Annotated[Path | None, make_option("TABLE", "Read this table instead.")] = None,
    replace_path: Annotated[
        OptionalStrList, make_option("OLD=NEW", "Where a recorded path now is. Repeatable.")
    ] = None,
    overwrite: Overwrite = False,
    no_report: NoReport = False,
    computing: ComputeOptionGroup,
) -> None:
    """Repeat a recorded analysis, or run one that you wrote."""
    from neurosite.analyses.registry import ANALYSES

    check_report(out, no_report=no_report)
    result = ns.run_analysis(
        file, out, data=data or None, participants=participants, overwrite=overwrite,
        replace_path=parse_assignments(replace_path, "--replace-path"), **computing.to_keywords(),
    )  # fmt: skip
    name = next((name for name, item in ANALYSES.items() if item.is_result(result)), None)
    if print_summary := SUMMARY_PRINTERS.get(name or ""):
        print_summary(result)
    has_page = name is not None and not no_report and ANALYSES[name].render_page
    print(f"Report: {ns.write_report(result)}" if has_page else f"Results: {out}")
