"""One declaration gives a read option's keyword, docstring entry and command-line flag."""

import inspect
import re
import subprocess
import sys

import pytest
import typer.main

import neurosite as ns
from neurosite.cli.app import app
from neurosite.cli.options import FilterOptionGroup, ReadOptionGroup
from neurosite.io.options import OPTION_SPECS, ReadOptions


@pytest.mark.parametrize("name", ["load_cohort", "cohort_from_arrays", "predict", "validate"])
def test_accept_read_options_documents_each_keyword_once(name):
    function = getattr(ns, name)
    parameters_section = function.__doc__.partition("\nReturns\n")[0]
    entries = re.findall(r"^(\w+(?:, \w+)*)(?: :|$)", parameters_section, re.MULTILINE)
    documented = [name for name in ", ".join(entries).split(", ") if name in OPTION_SPECS]
    assert sorted(documented) == sorted(
        OPTION_SPECS.keys() & inspect.signature(function).parameters
    )


def test_cohort_from_arrays_refuses_options_for_files():
    with pytest.raises(TypeError, match="'glob'"):
        ns.cohort_from_arrays([], glob="*.csv")


@pytest.mark.parametrize("name", ["check", "evaluate", "train", "predict", "validate"])
def test_command_has_each_declared_flag(name):
    flags = {parameter.name for parameter in typer.main.get_command(app).commands[name].params}
    assert OPTION_SPECS.keys() - flags == {"region_count", "labels"}


def test_to_keywords_converts_flag_values():
    flags = ReadOptionGroup(phenotype_columns=["age=Alter"], confound=["dose"], glob=[])
    assert flags.to_keywords() == {"phenotype_columns": {"age": "Alter"}, "confound": ("dose",)}
    assert FilterOptionGroup(max_missing=0.0).to_keywords() == {"max_missing": 0}


@pytest.mark.parametrize("name", [name for name, spec in OPTION_SPECS.items() if spec.choices])
def test_load_cohort_refuses_undeclared_choice(name):
    with pytest.raises(ns.NeurositeError, match=f"`{name}` is 'other'"):
        ns.load_cohort("absent", **{name: "other"})


def test_options_module_imports_neither_numpy_nor_pandas():
    code = "import sys, neurosite.cli.app; sys.exit(bool({'numpy', 'pandas'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "codes",
    ["dx=1:ASD, mild, 2 : TD", ["dx=1:ASD, mild", "dx=2:TD"], {"dx": {1: "ASD, mild", 2.0: "TD"}}],
)
def test_column_codes_forms(codes):
    assert ReadOptions(codes=codes).column_codes == {"dx": {"1": "ASD, mild", "2": "TD"}}


@pytest.mark.parametrize("codes", ["sex", "sex=M,F", "sex=1:M;2:F", "sex=1:M,1:F"])
def test_column_codes_refuses_malformed_text(codes):
    with pytest.raises(ns.NeurositeError, match="`codes`"):
        _ = ReadOptions(codes=codes).column_codes
