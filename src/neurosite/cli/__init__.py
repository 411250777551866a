"""The command-line interface.

Commands import the library when they run, so that `--help` returns quickly.
"""

import gc
import io
import logging
import os
import signal
import sys


def main() -> None:
    gc.set_threshold(1_000_000)  # imports make many objects and no garbage
    from neurosite.cli.app import app
    from neurosite.cli.flags import FlagFormatter, convert_keywords_to_flags
    from neurosite.support.address_space import check_address_space
    from neurosite.support.errors import NeurositeError

    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a redirected one is often cp1252
        sys.stdout.reconfigure(errors="backslashreplace")
    logger, handler = logging.getLogger("neurosite"), logging.StreamHandler()
    handler.setFormatter(FlagFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    # Clusters end a job with SIGTERM. As with Ctrl-C, workers stop and temporary files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Idle OpenBLAS threads otherwise spin, and take cores from the threads that have work.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    try:
        check_address_space()
        app(prog_name="neurosite")
    except NeurositeError as error:
        sys.exit(f"Error: {convert_keywords_to_flags(str(error))}")
    except OSError as error:
        sys.exit(f"Error: {error.filename or 'system'}: {error.strerror or error}.")
    except MemoryError:
        sys.exit("Error: out of memory. Lower --jobs, or use a larger machine.")
    finally:
        gc.freeze()  # skips the garbage collection at exit
