"""Resuming and extending the run that an output directory holds."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from neurosite.execution.store import TASK_FILE_SUFFIX
from neurosite.results import directory as files
from neurosite.results.analysis_file import ANALYSIS_FILE, append_earlier_calls
from neurosite.results.output_manifest import OutputManifest
from neurosite.results.run import ModelRun, Run
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import encode_json

MISMATCH_REASONS = {
    "version": "another version of neurosite",
    "code_fingerprint": "other source code of neurosite",
    "versions": "other versions of Python or its libraries",
    "data_fingerprint": "other data",
    "cv": "another `cv`",
    "seed": "another `seed`",
    "adapt": "another `adapt`",
    "threshold": "another `threshold`",
}


def merge_with_stored_run(directory: Path, new: Run, *, overwrite: bool) -> Run:
    """Return `new`, merged with the compatible models and tasks stored in `directory`."""
    manifest = OutputManifest(directory)
    manifest.check_writable([files.RUN_FILE, ANALYSIS_FILE, *files.RESULT_FILES])
    try:
        old = _read_compatible_run(manifest, new)
    except NeurositeError:
        if overwrite:
            return new
        raise
    models = dict(old.models)
    for name, model in new.models.items():
        stored_model = models.get(name)
        if stored_model and stored_model.identity == model.identity:
            larger = max(stored_model.permutations, model.permutations, key=lambda test: test.count)
            model = replace(model, tasks=stored_model.tasks | model.tasks, permutations=larger)
            model = replace(model, unseen_tasks=model.unseen_tasks or stored_model.unseen_tasks)
        elif stored_model and not overwrite and _has_results(directory, stored_model):
            raise files.build_overwrite_error(
                directory, f"results of {name} {_format_model_difference(stored_model, model)}"
            )
        models[name] = model
    prevalence = new.prevalence or old.prevalence
    record = new.analysis_record
    if record and old.analysis_record and (models, prevalence) != (new.models, new.prevalence):
        record = append_earlier_calls(record, old.analysis_record)
    splits = old.splits | new.splits
    return replace(new, models=models, splits=splits, prevalence=prevalence, analysis_record=record)


def _read_compatible_run(manifest: OutputManifest, new: Run) -> Run:
    """Return the stored run, or `new` if there is none. Raise if its data or folds differ."""
    directory = manifest.directory
    if not (directory / files.RUN_FILE).exists():
        if names := manifest.list_files("result"):
            raise files.build_overwrite_error(
                directory, f"{format_list(names)} from something else"
            )
        return new
    old = files.read_run(directory)
    causes = [
        cause for key, cause in MISMATCH_REASONS.items() if getattr(old, key) != getattr(new, key)
    ]
    if causes or any(
        old.splits.get(repeat, fingerprint) != fingerprint
        for repeat, fingerprint in new.splits.items()
    ):
        raise files.build_overwrite_error(
            directory, f"results from {causes[0] if causes else 'other folds'}"
        )
    return old


def _format_model_difference(old: ModelRun, new: ModelRun) -> str:
    old_settings, new_settings = old.settings, new.settings
    changed = [
        name
        for name in old_settings | new_settings
        if old_settings.get(name) != new_settings.get(name)
    ]
    if not changed:
        return "with other code, parameters or initial weights"
    stored = (f"{name}={str(old_settings.get(name)).lower()}" for name in changed)
    return f"with other settings ({format_list(stored)})"


def _has_results(directory: Path, model: ModelRun) -> bool:
    return any((directory / _format_task_path(key)).exists() for key in model.tasks.values())


def _format_task_path(key: str) -> str:
    return f"{files.TASK_DIRECTORY}/{key}{TASK_FILE_SUFFIX}"


def list_task_files(run: Run) -> list[str]:
    """Return the relative path of each task of `run`, whether or not it has finished."""
    keys = set[str]()
    for model in run.models.values():
        keys.update(model.tasks.values(), *model.permutations.tasks.values())
        keys.update(model.unseen_tasks.values(), model.half_tasks.values())
    return [_format_task_path(key) for key in sorted(keys)]


def start_run(manifest: OutputManifest, new: Run, *, overwrite: bool) -> Run:
    """Prepare a locked directory for a run, and return the run's record.

    A run that only extends finished results leaves them readable until it ends.
    """
    directory = manifest.directory
    run, is_extension = merge_with_stored_run(directory, new, overwrite=overwrite), False
    task_files = set(list_task_files(run))
    with suppress(NeurositeError):
        old = files.read_run(directory)
        folds = {
            _format_task_path(key) for model in old.models.values() for key in model.tasks.values()
        }
        is_extension = old.status != "running" and bool(folds) and folds <= task_files
    manifest.reserve("tasks", sorted(task_files))
    if not is_extension:
        # The record is replaced first, so that it never describes results that are deleted.
        manifest.write("result", {files.RUN_FILE: encode_json(files.add_checksums(run, {}))})
        manifest.remove(set(manifest.list_files("result", "report")) - {files.RUN_FILE})
    if overwrite or not is_extension:
        manifest.remove(set(manifest.list_files("tasks")) - task_files)
    (directory / files.TASK_DIRECTORY).mkdir(exist_ok=True)
    return run
