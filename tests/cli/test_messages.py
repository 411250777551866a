import ast
import os
import re
import shlex
from pathlib import Path

import pytest
from helpers import assign_subject_columns, make_small_cohort, run_cli_subprocess, write_cohort
from typer.main import get_command

import neurosite as ns
from neurosite.cli.app import app
from neurosite.cli.flags import convert_keywords_to_flags


@pytest.mark.parametrize(
    ("python", "shell"),
    [
        ("Give `label_column`.", "Give --label-column."),
        ("`cv='leave-site-out'` or `jobs=1`", "--cv leave-site-out or --jobs 1"),
        ("add `overwrite=True`, `cache=False`", "add --overwrite, --no-cache"),
        ("`settings={'learning_rate': 1e-5}`", "--set learning_rate=1e-05"),
        ("each `data`; run `dask scheduler`", "each DATA; run `dask scheduler`"),
    ],
)
def test_convert_keywords_to_flags(python, shell):
    assert convert_keywords_to_flags(python) == shell


@pytest.mark.parametrize("pattern", ["*_a b.1D", "it's/*", "`x`$(y)*", 'a"b\\c'])
def test_convert_keywords_to_flags_quotes_values(pattern):
    assert shlex.split(convert_keywords_to_flags(f"`glob={pattern!r}`")) == ["--glob", pattern]


@pytest.mark.slow
def test_keywords_in_messages_are_options():
    commands = get_command(app).commands.values()
    flags = {
        flag for command in commands for parameter in command.params for flag in parameter.opts
    }
    python_only = {"--groups", "--filters", "--regions"}
    mentioned_flags = set()
    for path in Path(ns.__file__).parent.rglob("*.py"):
        tree = ast.parse(path.read_text())
        docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)
                      if isinstance(node.value, ast.Constant)}  # fmt: skip
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and id(node) not in docstrings:
                keywords = re.findall(r"`([a-z_]+)[`=]", str(node.value))
                mentioned_flags.update(
                    convert_keywords_to_flags(f"`{keyword}`") for keyword in keywords
                )
    assert len(mentioned_flags) > 20
    assert mentioned_flags - flags - python_only == {"DATA"}


@pytest.mark.slow
def test_commands_with_non_unicode_stdout(tmp_path):
    data = write_cohort(
        assign_subject_columns(make_small_cohort(), site=["北京", "Łódź"] * 24), tmp_path / "data"
    )
    options = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "cp1252"}
    check_process = run_cli_subprocess("check", data, **options)
    assert check_process.returncode == 0
    assert "ód" in check_process.stdout
    study_process = run_cli_subprocess(
        "reproduce", "mixup", data, "--quick", "--out", tmp_path / "r", **options
    )
    assert study_process.returncode == 0
    assert "\\u2212" not in study_process.stdout
