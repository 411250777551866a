"""Paired tests between runs, in memory and on disk."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from neurosite.results.analysis_file import encode_record_file
from neurosite.results.directory import RUN_FILE, check_no_results, lock_directory
from neurosite.results.result import Result
from neurosite.support.errors import NeurositeError
from neurosite.support.files import PathLike, encode_csv

COMPARISON_FILE = "comparisons.csv"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    table : DataFrame
        A row for each pair and metric: `metric`, `run`, `model`, `minus_run`, `minus_model`, their
        `value` and `minus_value`, the `difference` with its 95% interval `low` to `high`, its `p`,
        and `p_holm`, which is corrected for the number of pairs.
    results : dict of Result
        By the name of each run.
    repeats : int
        The number of repeats that all runs share. Only these are compared.
    folder : Path or None
        The directory in which it is stored.
    analysis_record : str or None
        The text of `analysis.toml`.
    """

    table: pd.DataFrame
    results: dict[str, Result]
    repeats: int
    folder: Path | None = None
    analysis_record: str | None = None

    def __repr__(self) -> str:
        return self.table.to_string(index=False, float_format="%.3g")

    def save(self, out: PathLike, *, overwrite: bool = False) -> None:
        """Write `comparisons.csv` to a directory.

        Parameters
        ----------
        out : path
            The output directory.
        overwrite : bool
            Whether to replace other results in `out`.
        """
        directory, content = Path(out), encode_csv(self.table)
        if (directory / RUN_FILE).exists():
            raise NeurositeError(f"{directory} holds the results of a run. Choose another `out`.")
        with lock_directory(directory) as manifest:
            manifest.check_writable([COMPARISON_FILE])
            if not overwrite:
                path = directory / COMPARISON_FILE
                if path.is_file() and path.read_bytes() == content:
                    return
                check_no_results(manifest)
            contents = {COMPARISON_FILE: content, **encode_record_file(self.analysis_record)}
            manifest.write("result", contents, stale=manifest.list_files())
