"""Download files over HTTP, so that each is either complete or absent.

This module is used instead of pooch, which verifies a file only against a known hash. We have no
hashes of ABIDE's files, so pooch would store a proxy's login page or a truncated response, and
never fetch it again. A download of a thousand files also needs what this module adds:

- each file's content is validated before it is written, and retried with backoff if it is invalid;
- one failure does not stop the other files, and all failures are listed with their causes;
- requests are concurrent, stop if the server is down, and do not delay Ctrl-C.
"""

import copy
import os
import queue
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode
from xml.etree import ElementTree

from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import write_bytes
from neurosite.support.progress import logger, track_progress

MAX_DOWNLOAD_BYTES = 1 << 26
MAX_CONSECUTIVE_FAILURES = 25  # after which the server is assumed to be down
NOT_FOUND = "HTTP 404"
LISTING_QUERY = "?list-type=2"  # S3's ListObjectsV2
CREDENTIALS_PATTERN = re.compile(r"(?<=//)[^/\s]*@")


def strip_credentials(text: str) -> str:
    return CREDENTIALS_PATTERN.sub("", text)


def is_nonempty_file(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size > 0


@dataclass(frozen=True)
class DownloadSummary:
    directory: Path  # of the scans
    downloaded_count: int
    existing_count: int


class DownloadError(NeurositeError):
    """Some files could not be downloaded. `failures` maps each of them to the cause."""

    def __init__(self, base_url: str, failures: dict[str, str]) -> None:
        self.failures = failures
        causes = format_list((f"{name} ({cause})" for name, cause in failures.items()), 10)
        super().__init__(
            f"Could not download {len(failures)} of the files from {strip_credentials(base_url)}: "
            f"{causes}. Finished files are kept; check the connection and `base_url`, then run "
            "the command again."
        )


class Downloader:
    """Download files from `base_url` to `dest`, retrying until `is_valid(name, content)`."""

    def __init__(
        self,
        base_url: str,
        dest: Path,
        is_valid: Callable[[str, bytes], bool],
        *,
        timeout: float,
        attempts: int,
        pause: float,
    ) -> None:
        if not re.match(r"https?://[\w\[]", base_url):
            raise NeurositeError(
                f"`base_url` is {strip_credentials(base_url)!r}; "
                "give an http:// or https:// address."
            )
        self._base_url, self.destination = base_url.rstrip("/"), dest
        self._is_valid, self._timeout = is_valid, timeout
        self._retry_delays = [0, *(pause * 2**attempt for attempt in range(attempts - 1))]
        self._consecutive_failures = 0
        self._stop_event = threading.Event()

    def with_prefix(self, prefix: str, destination: Path | None = None) -> Self:
        """Return a downloader for the files under `prefix`, optionally to another `destination`."""
        downloader = copy.copy(self)
        downloader._base_url = f"{self._base_url}/{prefix}"
        downloader.destination = destination or self.destination
        return downloader

    def list_names(self, prefix: str, directory: str) -> list[str]:
        """Return the keys of an S3 bucket under `prefix`/`directory`, relative to `prefix`."""
        import requests

        query, names, tokens = {"prefix": f"{prefix}/{directory}/"}, [], set()
        with requests.Session() as session:
            while True:
                content = self._download_with_retries(
                    session, f"{LISTING_QUERY}&{urlencode(query)}"
                )
                if isinstance(content, str):
                    raise DownloadError(self._base_url, {f"the list of {query['prefix']}": content})
                page = ElementTree.fromstring(content)
                keys = (key.text or "" for key in page.iterfind("{*}Contents/{*}Key"))
                names += [key.removeprefix(f"{prefix}/") for key in keys]
                token = page.findtext("{*}NextContinuationToken")
                if not token and page.findtext("{*}IsTruncated") != "true":
                    return names
                if not token or token in tokens:
                    cause = "a page has no new continuation token"
                    raise DownloadError(self._base_url, {f"the list of {query['prefix']}": cause})
                tokens.add(token)
                query["continuation-token"] = token

    def fetch_missing(
        self, names: Sequence[str], jobs: int, optional: Mapping[str, str] | None = None
    ) -> int:
        """Download those of `names` that the destination lacks, and return their number.

        `optional` maps further files to the consequence of lacking them, which is only a warning.
        They are requested only with others, so that a complete directory needs no request.
        """
        missing_names = [name for name in names if not is_nonempty_file(self.destination / name)]
        if not missing_names:
            return 0
        optional, failures = optional or {}, {}
        requested = [n for n in optional if not is_nonempty_file(self.destination / n)]
        requested += missing_names
        with track_progress("Downloading", len(requested)) as advance:
            for name, cause in self._fetch_files(requested, jobs):
                if cause and name in optional:
                    logger.warning(
                        "Could not download %s (%s), so %s.", name, cause, optional[name]
                    )
                elif cause:
                    failures[name] = cause
                advance(1)
        if failures:
            raise DownloadError(self._base_url, dict(sorted(failures.items())))
        return len(missing_names)

    def _fetch_files(self, names: Sequence[str], jobs: int) -> Iterator[tuple[str, str | None]]:
        """Save each file, and yield its name with the cause of its failure, if any.

        Only the calling thread writes. The workers are daemon threads, unlike those of
        `ThreadPoolExecutor`, so that Ctrl-C does not wait for a stalled request.
        """
        pending_names = iter(names)
        results: queue.SimpleQueue[tuple[str, bytes | str | Exception]] = queue.SimpleQueue()

        def download_pending() -> None:
            import requests

            with requests.Session() as session:
                for name in pending_names:
                    try:
                        outcome: bytes | str | Exception = self._download_with_retries(
                            session, name
                        )
                    except Exception as error:
                        outcome = error
                    results.put((name, outcome))

        for _ in range(min(jobs, len(names))):
            threading.Thread(target=download_pending, daemon=True).start()
        try:
            for _ in names:
                name, outcome = results.get()
                if isinstance(outcome, Exception):
                    raise outcome
                if isinstance(outcome, bytes):
                    write_bytes(self.destination / name, outcome)
                yield name, outcome if isinstance(outcome, str) else None
        except BaseException:
            self._stop_event.set()
            raise

    def _download_with_retries(self, session: Any, name: str) -> bytes | str:
        """Return the content, or the cause of the last failure."""
        outcome: bytes | str = "not tried, after many failures in a row"
        for delay in self._retry_delays:
            if self._stop_event.wait(delay):
                break
            outcome = self._download_once(session, name)
            if isinstance(outcome, bytes):
                self._consecutive_failures = 0
            if isinstance(outcome, bytes) or outcome == NOT_FOUND:
                return outcome
        self._consecutive_failures += 1
        if self._consecutive_failures >= MAX_CONSECUTIVE_FAILURES:
            self._stop_event.set()
        return outcome

    def _download_once(self, session: Any, name: str) -> bytes | str:
        from requests.utils import get_environ_proxies

        url, content = f"{self._base_url}/{name}", bytearray()
        # requests would take the "localhost" of localhost:3128 for a scheme.
        proxies = {
            scheme: proxy if "://" in proxy else f"http://{proxy}"
            for scheme, proxy in get_environ_proxies(url).items()
            if scheme in ("http", "https", "all")
        }
        try:
            with session.get(url, stream=True, timeout=self._timeout, proxies=proxies) as response:
                if response.status_code != 200:
                    return f"HTTP {response.status_code}"
                for chunk in response.iter_content(1 << 20):
                    content += chunk
                    if len(content) > MAX_DOWNLOAD_BYTES:
                        return "far too large"
        except (OSError, ValueError) as error:
            return _format_request_error(error)
        if name.startswith(LISTING_QUERY):
            return bytes(content) if _is_listing(bytes(content)) else "not an S3 listing"
        # Text that was cut at the end of a line looks complete. gzip has a checksum.
        if response.raw.length_remaining is None and not (
            response.raw.chunked or name.endswith(".gz")
        ):
            return "the server states no length, so the file may be cut short"
        if content.lstrip().startswith(b"<") or not self._is_valid(name, bytes(content)):
            return "incomplete, or not the file that was asked for"
        return bytes(content)


def _is_listing(content: bytes) -> bool:
    try:
        return ElementTree.fromstring(content).tag.endswith("ListBucketResult")
    except ElementTree.ParseError:
        return False


def _format_request_error(error: Exception) -> str:
    from requests import exceptions

    if isinstance(error, exceptions.SSLError):
        return "no secure connection; REQUESTS_CA_BUNDLE can name the certificates to trust"
    if isinstance(error, exceptions.ProxyError):
        return "the proxy refused, or does not answer; check https_proxy and http_proxy"
    if isinstance(error, exceptions.Timeout) or "timed out" in str(error):
        return "timed out"
    if isinstance(error, exceptions.ChunkedEncodingError) or "aborted" in str(error):
        return "connection dropped"
    return (
        "no connection"
        if isinstance(error, exceptions.ConnectionError)
        else strip_credentials(str(error))
    )
