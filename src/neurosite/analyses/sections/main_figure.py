"""The main figure of a paper: predictions, models, sites and important regions."""

from collections.abc import Mapping

from matplotlib.axes import Axes

from neurosite.analyses.sections.registry import get_target_report
from neurosite.report import tables
from neurosite.report.anatomy import Anatomy
from neurosite.report.blocks import FigureBlock
from neurosite.report.figures.composite import Panel, draw_composite_figure
from neurosite.report.figures.forest import ROW_HEIGHT, draw_forest, name_rows
from neurosite.report.figures.style import PALETTE, label
from neurosite.report.outputs import ReportFiles
from neurosite.results.metrics import Estimate
from neurosite.results.result import Result

MAX_DRAWN_SITES = 30
MAX_DRAWN_REGIONS = 10
AXIS_HEIGHT = 0.8  # inches for a panel's title and axis labels


def build_main_figure(
    result: Result, anatomies: Mapping[str, Anatomy], outputs: ReportFiles
) -> FigureBlock:
    """Add `figures/main.svg` and `figures/main.pdf` to `outputs`, and return the block."""
    figure, caption = draw_composite_figure(
        [
            [
                *get_target_report(result.target).build_main_panels(result),
                _build_model_panel(result),
            ],
            [*_build_site_panels(result), *_build_region_panels(result, anatomies)],
        ]
    )
    return outputs.add_figure("main", figure, f"Performance of {result.lead}", caption, pdf=True)


def _build_forest_panel(
    result: Result, title: str, caption: str, rows: list[tuple[str, Estimate]], *, has_total: bool
) -> Panel:
    def draw_panel(axes: Axes) -> None:
        names, estimates = zip(*rows, strict=True)
        chance = result.target.chance_level
        draw_forest(axes, names, estimates, chance=chance, pooled_last=has_total)
        axes.set_xlim(min(axes.get_xlim()[0], chance - 0.05), 1.02)
        axes.set_xlabel(get_target_report(result.target).metric_name)

    line_count = sum(len(name.splitlines()) for name, _ in rows)
    return Panel(title, caption, draw_panel, AXIS_HEIGHT + ROW_HEIGHT * line_count)


def _build_model_panel(result: Result) -> Panel:
    rows = []
    for name, metrics in result.metrics.items():
        rows.append((label(name, 22), metrics.main))
        if metrics.unseen_sites and result.run.cv != "leave-site-out":
            rows.append((f"{label(name, 22)},\nunseen sites", metrics.unseen_sites.main))
    caption = (
        f"Each model's {get_target_report(result.target).metric_name}"
        f"{' within sites' * result.is_within_sites}. Lines show 95% CIs; the dotted line marks "
        "chance."
    )
    return _build_forest_panel(result, "Models", caption, rows, has_total=False)


def _build_site_panels(result: Result) -> list[Panel]:
    metrics = result.metrics[result.lead]
    if len(sites := metrics.per_site) < 2:
        return []
    largest = sorted(sites, key=lambda site: -sites[site].people)[:MAX_DRAWN_SITES]
    rows = [
        (f"{label(site, 22)} (n = {record.people:,})", tables.withhold_small_classes(record).main)
        for site, record in sites.items()
        if site in largest
    ]
    scope = "each site" if len(rows) == len(sites) else f"the {len(rows)} largest sites"
    caption = f"{get_target_report(result.target).metric_name} at {scope}, with 95% CIs."
    rows.append(("Overall", metrics.main))
    return [_build_forest_panel(result, "Sites", caption, rows, has_total=True)]


def _build_region_panels(result: Result, anatomies: Mapping[str, Anatomy]) -> list[Panel]:
    """Return a panel for the first view, or none if the report withholds importance."""
    model = result.lead
    interpretation = result.interpretation.models.get(model)
    views = [view for view in anatomies if interpretation and view in interpretation.importance]
    if not (views and result.metrics[model].verdicts.beats_chance):
        return []
    anatomy = anatomies[views[0]]
    regions = tables.region_importance(result, model, views[0], anatomy).head(MAX_DRAWN_REGIONS)

    def draw_panel(axes: Axes) -> None:
        axes.barh(
            range(len(regions)), regions["importance"], 0.6, xerr=regions["sd"], color=PALETTE[-1]
        )
        name_rows(axes, [label(anatomy.labels[index], 34) for index in regions.index])
        axes.set_xlabel("Importance")

    caption = (
        f"The {len(regions)} most important regions of {views[0]}: mean and SD over folds. "
        "Importance has no causal interpretation."
    )
    return [Panel("Regions", caption, draw_panel, AXIS_HEIGHT + ROW_HEIGHT * len(regions))]
