import subprocess
import sys
from dataclasses import replace

import joblib
import psutil
import pytest

import neurosite as ns
from neurosite.quality import screening
from neurosite.support import address_space, resource_limits
from neurosite.support.errors import NeurositeError

GIB = 2**30
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced on Linux")


def run_python(limit, *arguments):
    command = ["sh", "-c", f'ulimit -v {limit // 1024} && exec "$@"', "sh", sys.executable]
    return subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(("limit", "expected"), [(None, 64), (GIB // 4, 1), (4 * GIB, 8)])
def test_resolve_core_count_with_address_space_limit(monkeypatch, limit, expected):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    monkeypatch.setattr(address_space, "get_address_space_limit", lambda: limit)
    assert (
        resource_limits.resolve_core_count() == resource_limits.resolve_core_count(100) == expected
    )


def test_check_memory_counts_reserved_address_space(monkeypatch):
    usage = psutil.Process().memory_info()
    monkeypatch.setattr(address_space, "get_address_space_limit", lambda: usage.vms + GIB // 4)
    resource_limits.check_memory(usage.rss + GIB // 8, "A job")
    with pytest.raises(NeurositeError, match="ulimit -v"):
        resource_limits.check_memory(usage.rss + GIB // 4, "A job")


@linux_only
def test_command_refuses_limit_below_minimum():
    result = run_python(GIB // 4, "-m", "neurosite", "models")
    assert result.returncode == 1
    assert "limits the address space to 256 MiB" in result.stderr


@linux_only
@pytest.mark.slow
@pytest.mark.parametrize("imports", ["neurosite", "pandas, neurosite"])
def test_arrow_reserves_no_address_space_under_limit(imports):
    code = (
        f"import {imports}, psutil, pyarrow; before = psutil.Process().memory_info().vms;"
        "pyarrow.array(['1']).cast(pyarrow.float64());"
        "print(psutil.Process().memory_info().vms - before)"
    )
    assert int(run_python(16 * GIB, "-c", code).stdout) < GIB // 2


def test_screen_refuses_pairwise_matrices_before_reading(monkeypatch):
    cohort = ns.simulate(people=40, regions=4)
    unscreened = replace(cohort, people=cohort.people.drop(columns="group", errors="ignore"))
    monkeypatch.setenv(resource_limits.MEMORY_VARIABLE, str(15 * 40**2 / resource_limits.GIGABYTE))
    monkeypatch.setattr(screening, "measure_coverage", lambda *_: pytest.fail("scans were read"))
    with pytest.raises(NeurositeError, match="40 participants, at 16 bytes a pair"):
        screening.screen(unscreened)
