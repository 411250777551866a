import subprocess
import sys

import pytest
from helpers import make_small_cohort, write_cohort

SLOW_MODULES = "sklearn.linear_model", "sklearn.model_selection", "nibabel", "torch"


@pytest.mark.slow
def test_evaluate_imports_slow_modules_on_demand(tmp_path):
    directory = write_cohort(make_small_cohort(people=40), tmp_path / "data")
    code = f"""
import sys, neurosite as ns
ns.evaluate({str(directory)!r})
print([name for name in {SLOW_MODULES} if name in sys.modules])
ns.evaluate({str(directory)!r}, ["svm", "cpm", "mida", "extra-trees"], cv=2, jobs=2)
"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (process.returncode, process.stdout.splitlines()) == (0, ["[]"]), process.stderr
