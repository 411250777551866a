"""Time and peak memory of a command, over all of its processes."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

SAMPLE_INTERVAL_SECONDS = 0.1


@dataclass(frozen=True)
class Measurement:
    seconds: float
    gigabytes: float
    output: str

    def __str__(self):
        return f"{self.seconds:.2f} s" + (f", {self.gigabytes:.2f} GB" if self.gigabytes else "")


def run_python(*arguments, memory=False):
    """Run Python with `arguments`. Sampling memory slows the process, so it is optional."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=output, stderr=errors
        )
        while memory and process.poll() is None:
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                processes = [parent, *parent.children(recursive=True)]
                peak = max(peak, sum(map(_get_memory_bytes, processes)))
            time.sleep(SAMPLE_INTERVAL_SECONDS)
        status = process.wait()
        seconds = time.perf_counter() - start
        output.seek(0), errors.seek(0)
        if status:
            sys.exit(f"{arguments} failed:\n{errors.read()}")
        return Measurement(seconds, peak / 1e9, output.read())


def _get_memory_bytes(process):
    """Return the proportional set size of `process`, or its resident size if that is unknown."""
    info = process.memory_full_info()
    return getattr(info, "pss", info.rss)


def run_neurosite(*arguments, **options):
    return run_python("-m", "neurosite", *arguments, **options)
