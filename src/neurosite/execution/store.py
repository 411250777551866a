"""Storage of task outputs, in one file for each task key."""

from collections.abc import Collection
from pathlib import Path

from neurosite.execution.outputs import FitLog, TaskOutput
from neurosite.support.progress import logger
from neurosite.support.tensor_files import read_arrays, write_arrays

TASK_FILE_SUFFIX = ".safetensors"
PREDICTION_FIELDS = ("rows", "scores", "probability", "predicted")


class TaskStore:
    """Task outputs by key, in memory and, if `directory` is not None, on disk."""

    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory
        self._outputs: dict[str, TaskOutput | None] = {}

    def save(self, key: str, output: TaskOutput) -> None:
        if self.directory:
            arrays = {name: getattr(output, name) for name in PREDICTION_FIELDS} | output.arrays
            write_arrays(
                self.directory / f"{key}{TASK_FILE_SUFFIX}",
                {name: array for name, array in arrays.items() if array is not None},
                {"key": key, "log": output.log},
            )
        self._outputs[key] = output

    def load(self, key: str) -> TaskOutput | None:
        """Return the output for `key`, or None if it is absent or its file is corrupt."""
        if key not in self._outputs and self.directory:
            self._outputs[key] = _read_task_output(self.directory / f"{key}{TASK_FILE_SUFFIX}")
        return self._outputs.get(key)

    def load_all(self, keys: Collection[str]) -> list[TaskOutput]:
        """Return the outputs for `keys`, or an empty list if any is absent."""
        outputs = [output for key in keys if (output := self.load(key))]
        return outputs if len(outputs) == len(keys) else []


def _read_task_output(path: Path) -> TaskOutput | None:
    if not path.exists():
        return None
    try:
        arrays, header, is_intact = read_arrays(path)
        if is_intact and header["key"] == path.stem:
            predictions = {name: arrays.pop(name) for name in PREDICTION_FIELDS if name in arrays}
            log = FitLog.from_json(header["log"]) if header["log"] else None
            return TaskOutput(**predictions, log=log, arrays=arrays)
    except (OSError, ValueError):
        pass
    logger.warning("%s is damaged, so its task counts as not done.", path)
    return None
