"""The files that neurosite wrote in an output directory. It replaces or deletes no others."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Literal

import msgspec
import xxhash

from neurosite.results.legacy_outputs import find_legacy_outputs
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import write_bytes, write_json
from neurosite.support.progress import logger
from neurosite.support.records import Record

MANIFEST_NAME = ".neurosite-outputs.json"
OutputGroup = Literal["result", "tasks", "report"]


class OutputEntry(Record):
    """A file's group, and the checksum of each content it may have; none if it is unverified."""

    group: OutputGroup
    checksums: tuple[str, ...] = ()


class OutputManifest:
    """The outputs of a directory, by relative path. Change them only under `lock_directory`.

    A file is listed before it is written and unlisted after it is deleted, so a killed process
    leaves no output unlisted. A file of the report that was modified afterwards is the user's. A
    modified file of the result is damaged, and is renamed before it is replaced.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        try:
            content = msgspec.json.decode((directory / MANIFEST_NAME).read_bytes())
            entries = msgspec.convert(content, dict[str, OutputEntry])
        except (OSError, ValueError, msgspec.MsgspecError):
            legacy = find_legacy_outputs(directory).items()
            entries = {name: OutputEntry.from_json({"group": group}) for name, group in legacy}
        self._entries = {name: entry for name, entry in entries.items() if _is_contained(name)}

    def list_files(self, *groups: OutputGroup) -> list[str]:
        """Return the existing outputs of `groups`, or of all groups if none is given."""
        return [
            name
            for name, entry in self._entries.items()
            if (not groups or entry.group in groups) and os.path.lexists(self.directory / name)
        ]

    def check_writable(self, names: Iterable[str]) -> None:
        """Raise NeurositeError if any of `names` exists and is not an output."""
        if foreign := [name for name in names if self._is_foreign(name)]:
            raise NeurositeError(
                f"{self.directory} holds {format_list(foreign)} from something else, or edited "
                "since. neurosite replaces only what it wrote: move that away, or choose another "
                "`out`."
            )

    def reserve(self, group: OutputGroup, names: Collection[str]) -> None:
        """List files that the caller will write, and that have a checksum of their own."""
        self.check_writable(names)
        self._save(dict.fromkeys(names, OutputEntry(group)))

    def write(
        self, group: OutputGroup, contents: Mapping[str, bytes], stale: Iterable[str] = ()
    ) -> None:
        """Delete the outputs `stale`, then write `contents` in order.

        Nothing changes if one of `contents` would replace a file that is not an output.
        """
        self.check_writable(contents)
        self.remove([name for name in stale if name not in contents])
        final, pending = {}, {}
        for name, content in contents.items():
            checksum = _hash_content(content)
            final[name] = OutputEntry(group, (checksum,))
            self._back_up_if_modified(name)
            pending[name] = OutputEntry(group, (checksum, *self._hash_file(name)))
        self._save(pending)
        for name, content in contents.items():
            write_bytes(self.directory / name, content)
        self._save(final)

    def remove(self, names: Iterable[str]) -> None:
        """Delete those of `names` that are outputs, and any subdirectory that this empties."""
        if not (listed := [name for name in dict.fromkeys(names) if name in self._entries]):
            return
        for name in listed:
            path = self.directory / name
            if self._is_foreign(name):
                logger.warning("%s is out of date, but is kept because it was edited.", path)
            else:
                self._back_up_if_modified(name)
                with _report_os_error("delete", path):
                    path.unlink(missing_ok=True)
            if path.parent != self.directory:
                with suppress(OSError):
                    path.parent.rmdir()
            del self._entries[name]
        self._save({})

    def _hash_file(self, name: str) -> list[str]:
        """Return the checksum of a file as a list, which is empty if it cannot be read."""
        with suppress(OSError):
            return [_hash_content((self.directory / name).read_bytes())]
        return []

    def _is_modified(self, name: str) -> bool:
        if not os.path.lexists(self.directory / name):
            return False
        expected = self._entries[name].checksums
        return bool(expected) and set(expected).isdisjoint(self._hash_file(name))

    def _is_foreign(self, name: str) -> bool:
        if name not in self._entries:
            return os.path.lexists(self.directory / name)
        return self._entries[name].group == "report" and self._is_modified(name)

    def _back_up_if_modified(self, name: str) -> None:
        if not self._is_modified(name):
            return
        path = self.directory / name
        candidates = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
        backup = next(candidate for candidate in candidates if not os.path.lexists(candidate))
        with _report_os_error("rename", path):
            path.rename(backup)
        logger.warning("%s was modified after neurosite wrote it, and is kept as %s.", path, backup)

    def _save(self, updates: Mapping[str, OutputEntry]) -> None:
        self._entries.update(updates)
        write_json(self.directory / MANIFEST_NAME, self._entries)


@contextmanager
def _report_os_error(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NeurositeError(f"Cannot {action} {path}: {error.strerror}.") from error


def _hash_content(content: bytes) -> str:
    """Hash `content` without carriage returns, which Git may add or remove."""
    return xxhash.xxh3_128_hexdigest(content.replace(b"\r", b""))


def _is_contained(name: str) -> bool:
    paths = PurePosixPath(name), PureWindowsPath(name)
    return all(path.parts and not path.anchor and ".." not in path.parts for path in paths)
