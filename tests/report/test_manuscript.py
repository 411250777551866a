"""Tests of the files for a manuscript: methods, references, figures and checklist."""

import re
from html import escape

import numpy as np
import pytest
from testing.pages import SPECIAL_NAMES, read_figure_texts

from neurosite.analyses.reporting import write_report
from neurosite.analyses.sections.checklist import render_checklist
from neurosite.report.bibtex import format_bibtex_entry, format_citation_key
from neurosite.report.blocks import BulletList, Paragraph, Table
from neurosite.report.markdown import render_markdown
from neurosite.support.errors import NeurositeError
from neurosite.support.references import REFERENCES, find_cited_references


def test_render_markdown_preserves_any_text():
    parser = pytest.importorskip("markdown_it").MarkdownIt().enable(["table", "strikethrough"])
    tokens = [*"\\`*_[]()<>&#!|~-+=.:;a1 \n", "&amp;", "<b>", "1. ", "[a](b)", "~~", "a_b"]
    rng = np.random.default_rng(0)
    for _ in range(300):
        text = "".join(rng.choice(tokens, 6)) + "z"
        blocks = [Paragraph(text), BulletList([text]), Table(["x"], [[text]])]
        html = parser.render(render_markdown(text, blocks))
        expected = escape(" ".join(text.split()), quote=False)
        assert all(f"<{tag}>{expected}</{tag}>" in html for tag in ("h1", "p", "li", "td")), text


def test_format_bibtex_entry_uses_only_words_of_reference():
    assert len(set(map(format_citation_key, REFERENCES))) == len(REFERENCES)
    for reference in REFERENCES:
        values = " ".join(re.findall(r" = (.*),\n", format_bibtex_entry(reference)))
        actual, expected = (set(re.findall(r"\w+", text)) for text in (values, reference))
        assert actual ^ expected <= {"and", "others", "et", "al", "doi", "no", "date"}, reference


def test_format_bibtex_entry_separates_fields():
    assert format_bibtex_entry("van Wang, Li and Hu 2021. A & B: c. Brain: Clinical 5:83–95.") == (
        "@article{vanwanglihu2021,\n"
        "  author = {{van Wang} and {Li} and {Hu}},\n"
        "  year = {2021},\n"
        "  title = {{A \\& B: c}},\n"
        "  journal = {Brain: Clinical},\n"
        "  volume = {5},\n"
        "  pages = {83--95},\n"
        "}\n"
    )


@pytest.mark.slow
def test_methods_file_escapes_names_and_has_entry_for_each_citation(full_report):
    methods, bibliography = (
        (full_report / name).read_text(encoding="utf-8")
        for name in ("methods.md", "references.bib")
    )
    assert r"we excluded 4: \<b>x\</b> (n = 4)" in methods
    assert not re.search(r"(?<!\\)(<b>|\$)", methods)
    cited = find_cited_references(methods.partition("## References")[0])
    assert re.findall(r"@\w+\{(\w+),", bibliography) == list(map(format_citation_key, cited)) != []


@pytest.mark.slow
def test_flow_diagram_counts_each_stage(full_report):
    texts = read_figure_texts(full_report / "figures/flow.svg")
    assert texts[:4] == ["Identified (n = 48)", "Excluded (n = 4)", "<b>x</b>", "Analysed (n = 44)"]


@pytest.mark.slow
def test_main_figure_has_editable_text(full_report):
    texts = read_figure_texts(full_report / "figures/main.svg")
    assert {"(A) ROC", "(B) Calibration", "(C) Models", "(D) Sites", "(E) Regions"} <= set(texts)
    assert {f"{name} (n = 11)" for name in SPECIAL_NAMES} <= set(texts)
    pdf = (full_report / "figures/main.pdf").read_bytes()
    assert b"/CIDFontType2" in pdf
    assert not re.search(rb"/Type3|/Subtype /Image|/CreationDate", pdf)


@pytest.mark.slow
def test_checklist_refers_to_existing_files(full_report, result):
    text = render_checklist(result)
    statuses = dict(re.findall(r"^\| (\d+[a-g]?) \|[^|]+\| ([^|]+) \|", text, re.MULTILINE))
    assert len(statuses) == 52
    expected = {"17": "Author", "20a": "Reported", "6b": "Partial", "12g": "Not applicable"}
    assert {item: statuses[item] for item in expected} == expected
    files = re.findall(r"[\w/]+\.(?:csv|svg|md|json|html)\b", text)
    assert {(full_report / name).is_file() for name in files} == {True}


@pytest.mark.slow
def test_write_report_preserves_edited_methods(copied_report):
    (copied_report / "methods.md").write_text("the author's text")
    with pytest.raises(NeurositeError, match=r"methods\.md"):
        write_report(copied_report)
    assert (copied_report / "methods.md").read_text() == "the author's text"
