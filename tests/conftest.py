import logging
import os
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from neurosite import cli


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Redirect the cache of tests and their subprocesses to a temporary directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEUROSITE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def abide_views():
    if not os.environ.get("NEUROSITE_ABIDE"):
        pytest.skip("NEUROSITE_ABIDE does not name a copy of ABIDE with cc200, ho and aal")
    outputs = Path(os.environ["NEUROSITE_ABIDE"], "Outputs")
    return {name: next(outputs.glob(f"*/*/rois_{name}")) for name in ("cc200", "ho", "aal")}


@pytest.fixture
def command(monkeypatch, capsys):
    """Return a function that runs the CLI in this process and returns its status and stdout."""
    monkeypatch.setattr(cli.os, "environ", dict(cli.os.environ))
    monkeypatch.setattr(cli, "gc", Mock())
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    monkeypatch.setattr(logging.getLogger("neurosite"), "handlers", [])

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["neurosite", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        return exit_info.value.code, capsys.readouterr().out

    return run_command
