"""The code in the manual and in the docstrings runs as written.

A block that needs the internet or a cluster follows the comment `<!-- not run: REASON -->`.
"""

import doctest
import importlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import run_cli_subprocess

import neurosite as ns

pytestmark = pytest.mark.slow
DOCS = Path(__file__).parents[1] / "docs"
CODE_BLOCK_PATTERN = re.compile(
    r"^(<!-- not run: .*? -->\n)?```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE
)


def list_code_blocks(page):
    return [
        (kind, code)
        for skipped, kind, code in CODE_BLOCK_PATTERN.findall(page.read_text())
        if not skipped
    ]


def run_page(page):
    namespace = {"__name__": "__main__"}
    for kind, code in list_code_blocks(page):
        if kind == "python":
            exec(compile(code, page, "exec"), namespace)
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "neurosite", f"{page.name} cannot run {line!r}"
            process = run_cli_subprocess(*arguments)
            assert process.returncode == 0, process.stderr


def run_page_in_subprocess(page, directory):
    """Isolate the page, so that what it registers or seeds cannot affect another test."""
    subprocess.run([sys.executable, __file__, page], cwd=directory, check=True)


@pytest.fixture(scope="module")
def tutorial_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("manual")
    run_page_in_subprocess(DOCS / "tutorial.md", directory)
    return directory


@pytest.mark.slow
def test_tutorial_writes_report_and_predictions(tutorial_directory):
    assert (tutorial_directory / "pooled/report.html").exists()
    assert len((tutorial_directory / "next-year.csv").read_text().splitlines()) == 201


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        page.stem
        for page in sorted(DOCS.glob("*.md"))
        if list_code_blocks(page) and page.stem != "tutorial"
    ],
)
def test_page_code_runs(tutorial_directory, name):
    run_page_in_subprocess(DOCS / f"{name}.md", tutorial_directory)


@pytest.mark.slow
def test_docstring_examples_pass():
    module_names = {getattr(getattr(ns, name), "__module__", None) for name in ns.__all__} - {None}
    outcomes = [
        doctest.testmod(importlib.import_module(module_name))
        for module_name in sorted(module_names)
    ]
    assert sum(outcome.attempted for outcome in outcomes) > 15
    assert not any(outcome.failed for outcome in outcomes)


def test_api_reference_lists_public_names():
    listed = set(re.findall(r"\w+", (DOCS / "api.rst").read_text()))
    assert set(ns.__all__) - listed == {"__version__"}


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
