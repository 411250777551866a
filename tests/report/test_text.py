"""Tests that user-provided text is escaped in pages, figures, tables and file names."""

import matplotlib
import pandas as pd
import pytest
from testing.pages import SPECIAL_NAMES, Page, read_figure_texts

from neurosite.report.blocks import Paragraph, Section
from neurosite.report.figures.forest import forest_figure
from neurosite.report.figures.style import label, save_figure
from neurosite.report.outputs import REPORT_FILE_PATTERN, format_file_stem
from neurosite.report.rendering import render_page
from neurosite.support.files import FORMULA_START, unescape_formulas


@pytest.mark.slow
def test_page_escapes_names(full_report):
    page = Page(full_report / "report.html")
    assert set(SPECIAL_NAMES) <= set(page.texts)
    assert "Classifying $x$ versus =1+1" in page.texts
    assert not page.tags & {"b", "script"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("sites.svg", SPECIAL_NAMES[:3]),
        ("t-sne.svg", SPECIAL_NAMES),
        ("first-component_*", SPECIAL_NAMES),
        ("training.svg", ["$x$", "=1+1"]),
        ("roc-and-calibration.svg", [*SPECIAL_NAMES[:3], "Predicted probability of $x$"]),
        ("permutations.svg", ["<b>x</b>"]),
    ],
)
def test_figures_preserve_names(full_report, pattern, expected):
    (figure,) = full_report.glob(f"figures/{pattern}")
    assert set(expected) <= set(read_figure_texts(figure))


@pytest.mark.slow
def test_site_figure_labels_sites_with_class_counts(full_report, result):
    expected = {
        f"{name} (n = {site.counts[0]} + {site.counts[1]})"
        for name, site in result.run.cohort.sites.items()
    }
    assert set(result.run.cohort.sites) == set(SPECIAL_NAMES)
    assert expected <= set(read_figure_texts(full_report / "figures/sites.svg"))


@pytest.mark.slow
def test_connectome_figure_labels_regions(full_report):
    texts = " ".join(read_figure_texts(next(full_report.glob("figures/connectome_*"))))
    assert all(f"{name} ({row + 1})" in texts for row, name in enumerate(SPECIAL_NAMES))


def test_forest_figure_with_special_characters_and_usetex(tmp_path):
    names = [r"$\broken{$", "北京", "bell\a", "_hidden"]
    with matplotlib.rc_context({"text.usetex": True}):
        figure = forest_figure([label(name) for name in names], {"model": [None] * 4})
        save_figure(figure, tmp_path / "figure.svg")
        assert matplotlib.rcParams["text.usetex"]
    assert {*names[:2], "bell ", "_hidden"} <= set(read_figure_texts(tmp_path / "figure.svg"))


@pytest.mark.slow
def test_tables_escape_formulas_reversibly(full_report):
    tables = {path.stem: pd.read_csv(path) for path in full_report.glob("tables/*.csv")}
    cells = [cell for table in tables.values() for cell in [*table, *table.to_numpy().ravel()]]
    texts = [cell for cell in cells if isinstance(cell, str) and not cell.startswith("'")]
    assert not any(FORMULA_START.match(text) for text in texts)
    assert set(unescape_formulas(tables["sites"])["site"]) == set(SPECIAL_NAMES)
    assert set(unescape_formulas(tables["exclusions"])["subject"]) == set(SPECIAL_NAMES)


def test_format_file_stem_is_safe_and_unique():
    names = ["a", "A", "a_b", "a-b", "a b", "b", "", ".", "../a", "é", "è", "x" * 300, "x" * 301]
    stems = [format_file_stem("regions", model, view) for model in names for view in names]
    assert len({stem.casefold() for stem in stems}) == len(stems)
    assert all(
        REPORT_FILE_PATTERN.fullmatch(f"tables/{stem}.csv") and len(stem) < 128 for stem in stems
    )
    assert format_file_stem("regions", "log-ridge", "cc200") == "regions_log-ridge_cc200"


def test_render_page_with_custom_template(tmp_path):
    template = tmp_path / "study.html"
    template.write_text('{% extends "base.html" %}{% block footer %}{{ note }}{% endblock %}')
    sections = [Section("Table 1", [Paragraph("Zürich")])]
    (tmp_path / "out.html").write_bytes(render_page("T", "S", sections, template, note="<b>x</b>"))
    assert {"Table 1", "Zürich", "<b>x</b>"} <= set(Page(tmp_path / "out.html").texts)
