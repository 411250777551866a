import subprocess
import sys
import threading

import pytest

from neurosite.execution.workers import wait_for_process_exit
from neurosite.support.resource_limits import get_memory_limit


@pytest.mark.parametrize(
    ("variables", "megabytes"),
    [
        ({"MEM_PER_NODE": 300}, 300),
        ({"MEM_PER_CPU": 100}, 100),
        ({"MEM_PER_CPU": 100, "CPUS_PER_TASK": 2}, 200),
        ({"MEM_PER_CPU": 100, "CPUS_PER_TASK": 2, "CPUS_ON_NODE": 4}, 400),
    ],
)
def test_get_memory_limit_with_slurm(monkeypatch, variables, megabytes):
    for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_PER_TASK", "CPUS_ON_NODE"):
        monkeypatch.setenv(f"SLURM_{name}", str(variables.get(name, "")))
    assert get_memory_limit() == megabytes * 2**20


def test_wait_for_process_exit_returns_after_kill():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        thread = threading.Thread(target=wait_for_process_exit, args=[process.pid], daemon=True)
        thread.start()
        thread.join(0.5)
        assert thread.is_alive()
        process.kill()
        thread.join(20)
        assert not thread.is_alive()
