"""Plot site differences in connectomes and in the representations of neural networks."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neurosite.report.figures.forest import ROW_HEIGHT, name_rows
from neurosite.report.figures.style import (
    MARKERS,
    PALETTE,
    label,
    new_figure,
    panels,
    series_style,
    styled,
)
from neurosite.report.formatting import format_percent
from neurosite.report.tables import first_component_scores
from neurosite.results.result import Result
from neurosite.support.errors import NeurositeError

HISTOGRAM_BINS = 20
HISTOGRAM_HEIGHT = 3.0


def spread_rows(axes: Axes, by_site: dict[str, list[float]]) -> None:
    """Draw a box plot for each site: median, interquartile range, and 5th to 95th percentile.

    Parameters
    ----------
    axes : matplotlib.axes.Axes
    by_site : dict of str to list of float
    """
    positions = range(len(by_site))
    percentiles = np.transpose(
        [np.percentile(values, [5, 25, 50, 75, 95]) for values in by_site.values()]
    )
    axes.hlines(positions, percentiles[0], percentiles[4], color=PALETTE[0], linewidth=1)
    axes.hlines(positions, percentiles[1], percentiles[3], color=PALETTE[0], linewidth=7)
    axes.plot(percentiles[2], positions, "|", color="white", markersize=7, markeredgewidth=1.5)
    name_rows(axes, [label(site) for site in by_site])


@styled()
def first_component_figure(result: Result, view: str) -> Figure:
    """Draw the first principal component by site, with histograms of the two largest sites.

    Parameters
    ----------
    result : Result
    view : str

    Returns
    -------
    matplotlib.figure.Figure
    """
    scores = first_component_scores(result, view)
    explained_variance = result.interpretation.views[view].first_component.explained_variance
    height = max(HISTOGRAM_HEIGHT, 0.85 + ROW_HEIGHT * len(scores))
    figure = new_figure(height)
    grid = figure.add_gridspec(2, 2, height_ratios=[HISTOGRAM_HEIGHT, height - 2.99])
    box_axes, histogram_axes = figure.add_subplot(grid[:, 0]), figure.add_subplot(grid[0, 1])

    spread_rows(box_axes, scores)
    largest = sorted(scores, key=lambda site: -len(scores[site]))[:2]
    bin_edges = np.histogram_bin_edges(np.concatenate([scores[s] for s in largest]), HISTOGRAM_BINS)
    outlines = []
    for index, site in enumerate(largest):
        percentages = 100 * np.histogram(scores[site], bin_edges)[0] / len(scores[site])
        histogram_axes.stairs(percentages, bin_edges, fill=True, alpha=0.2, color=PALETTE[index])
        outlines.append(
            histogram_axes.stairs(percentages, bin_edges, linewidth=1.5, **series_style(index))
        )
    histogram_axes.set_ylim(top=1.25 * histogram_axes.get_ylim()[1])  # space for the legend
    histogram_axes.legend(outlines, [label(site) for site in largest], loc="upper right")
    axis_label = f"First principal component ({format_percent(explained_variance)} of variance)"
    box_axes.set(title="All sites", xlabel=axis_label)
    histogram_axes.set(title="Two largest sites", xlabel=axis_label, ylabel="Participants (%)")
    return figure


def embedded_models(result: Result) -> list[str]:
    """Return the models with a t-SNE embedding.

    Pairs of the same encoder without and with the site adversary come first.

    Parameters
    ----------
    result : Result

    Returns
    -------
    list of str
    """
    models = result.interpretation.models
    remaining = [name for name, model in models.items() if model.embedding]
    descriptions, pairs = {name: result.run.models[name].description for name in remaining}, []
    for adversarial in [name for name in remaining if descriptions[name].has_adversary]:
        for name in remaining:
            description = descriptions[name]
            if (
                description.encoder == descriptions[adversarial].encoder
                and not description.has_adversary
            ):
                pairs += [name, adversarial]
                remaining = [other for other in remaining if other not in pairs]
                break
    return pairs + remaining


@styled()
def embedding_figure(result: Result, models: list[str] | None = None) -> Figure:
    """Draw each model's t-SNE embedding by site. `models` defaults to `embedded_models`.

    Parameters
    ----------
    result : Result
    models : list of str, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    available = embedded_models(result)
    models = available if models is None else models
    if not models or not set(models) <= set(available):
        raise NeurositeError(
            f"A t-SNE requires neural networks trained on two or more sites; got {models}, "
            f"and this result has embeddings for {available}."
        )
    embeddings = {
        name: model_embedding
        for name in models
        if (model_embedding := result.interpretation.models[name].embedding)
    }
    sites = sorted({site for embedding in embeddings.values() for site in embedding.site})
    figure, grid = panels(len(models), 4.0 if len(models) < 3 else 2.9)
    for axes, (name, embedding) in zip(grid, embeddings.items(), strict=True):
        x, y, subject_sites = map(np.array, (embedding.x, embedding.y, embedding.site))
        markers = []
        for index, site in enumerate(sites):
            markers += axes.plot(
                x[subject_sites == site],
                y[subject_sites == site],
                MARKERS[index % len(MARKERS)],
                color=PALETTE[index % len(PALETTE)],
                markersize=3.8 if len(models) < 3 else 2.8,
                markeredgewidth=0,
                alpha=0.8,
            )
        role = "with" if result.run.models[name].description.has_adversary else "without"
        axes.set(title=f"{label(name, 22)}\n{role} site adversary", xticks=[], yticks=[])
        axes.spines[:].set_visible(True)
    names = [label(site, 16) for site in sites]
    column_count = min(len(sites), 2 * len(models))
    figure.legend(markers, names, loc="outside lower center", ncols=column_count, markerscale=2)
    return figure
