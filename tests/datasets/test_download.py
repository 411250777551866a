"""The downloader, against a server on loopback that fails as real ones do."""

import base64
import gzip
import os
import shutil
import signal
import ssl
import subprocess
import sys
import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from testing.writers import assert_same_scans, ensure_parent, make_study, write_abide

from neurosite.datasets import transfer
from neurosite.datasets.download import fetch_abide
from neurosite.datasets.transfer import DownloadError
from neurosite.io.pipelines import abide
from neurosite.io.reading import read_cohort
from neurosite.support.errors import NeurositeError

SCAN = "Outputs/cpac/filt_global/rois_cc200/North_0050001_rois_cc200.1D"
REGION_TABLE = "Resources/CC200_ROI_labels.csv"


class BucketHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = urlsplit(self.path).path.lstrip("/")  # as a proxy, it gets absolute URLs
        self.server.passwords.add(self.headers["Proxy-Authorization"])
        self.server.requests.append(name)
        faults = self.server.faults.get(name)
        fault, path = faults.pop(0) if faults else None, self.server.root / name
        if fault == "hang":
            self.server.released.wait(60)
            return
        if fault in ("drop", "stall"):
            time.sleep(0.3 if fault == "stall" else 0)
            return
        if isinstance(fault, int) or not path.is_file():
            self.send_error(fault or 404)
            return
        content = (
            b"<html>Please log in, FILE_ID</html>\n" if fault == "portal" else path.read_bytes()
        )
        self.send_response(200)
        if fault == "last line lost":
            content = b"".join(content.splitlines(keepends=True)[:-1])
        elif fault != "short without length":
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:-30] if str(fault).startswith("short") else content)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def study():
    return make_study()


@pytest.fixture
def server(tmp_path, study):
    with ThreadingHTTPServer(("127.0.0.1", 0), BucketHandler) as server:
        server.root, server.requests, server.faults = (
            write_abide(tmp_path / "bucket", study),
            [],
            {},
        )
        server.passwords, server.released = set(), threading.Event()
        ensure_parent(server.root / abide.get_atlas_path("cc200")).write_bytes(
            gzip.compress(b"image")
        )
        (server.root / REGION_TABLE).write_text("1,Insula\n2,Amygdala\n")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def fetch(server, tmp_path):
    url = f"http://127.0.0.1:{server.server_port}"
    defaults = {"pause": 0, "attempts": 3, "jobs": 2}
    return lambda **settings: fetch_abide(tmp_path / "dest", base_url=url, **defaults | settings)


def read_files(root):
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def test_fetch_abide_skips_existing_files(server, fetch, study):
    assert fetch().downloaded_count == 10
    server.requests.clear()
    fetched = fetch()
    assert (fetched.downloaded_count, fetched.existing_count, server.requests) == (0, 10, [])
    assert_same_scans(read_cohort(fetched.directory), study.series)


@pytest.mark.parametrize(
    "fault",
    ["drop", "stall", "short", "short without length", "last line lost", "portal", 403, 503],
)
def test_fetch_abide_retries_transient_faults(server, fetch, tmp_path, fault):
    server.faults = {
        name: [fault]
        for name in (SCAN, REGION_TABLE, abide.PHENOTYPE_FILE_NAME, abide.get_atlas_path("cc200"))
    }
    fetch(timeout=0.15 if fault == "stall" else 10, attempts=6)
    assert read_files(tmp_path / "dest") == read_files(server.root)


@pytest.mark.parametrize(
    ("fault", "cause"), [(403, "HTTP 403"), (404, "HTTP 404"), ("short", "connection dropped")]
)
def test_fetch_abide_lists_failures_and_resumes(server, fetch, tmp_path, fault, cause):
    server.faults = {SCAN: [fault] * 3}
    with pytest.raises(DownloadError, match="North_0050001") as caught:
        fetch()
    assert caught.value.failures == {SCAN: cause}
    assert set(read_files(server.root)) ^ set(read_files(tmp_path / "dest")) == {SCAN}
    server.faults, server.requests = {}, []
    fetch()
    assert server.requests == [SCAN]


def test_fetch_abide_stops_after_consecutive_failures(server, fetch, monkeypatch):
    monkeypatch.setattr(transfer, "MAX_CONSECUTIVE_FAILURES", 2)
    server.faults = {name: [503] * 3 for name in read_files(server.root) if name.endswith(".1D")}
    with pytest.raises(DownloadError, match="8 of the files"):
        fetch(jobs=1)
    assert sum(name.endswith(".1D") for name in server.requests) == 6


def test_fetch_abide_refuses_path_in_file_id(server, fetch):
    table = server.root / abide.PHENOTYPE_FILE_NAME
    table.write_text(table.read_text().replace("North_0050001", "../../outside"))
    with pytest.raises(NeurositeError, match="not a plain name"):
        fetch()
    assert server.requests == [abide.PHENOTYPE_FILE_NAME]


def test_fetch_abide_refuses_unknown_atlas(fetch):
    with pytest.raises(NeurositeError, match=r"`atlas` is 'cc300'; choose from aal, cc200"):
        fetch(atlas="cc300")


@pytest.mark.parametrize(
    ("atlas", "table"),
    [(name, f"{name}_labels") for name in ("aal", "ez", "ho", "tt")]
    + [
        ("dosenbach160", "dos160_labels"),
        ("cc200", "CC200_ROI_labels"),
        ("cc400", "CC400_ROI_labels"),
    ],
)
def test_fetch_abide_downloads_region_table(server, fetch, study, tmp_path, atlas, table):
    write_abide(server.root, study, atlas)
    (server.root / abide.get_atlas_path(atlas)).write_bytes(gzip.compress(b"image"))
    (server.root / f"Resources/{table}.csv").write_text("1,Insula\n")
    fetch(atlas=atlas)
    assert (tmp_path / f"dest/Resources/{table}.csv").read_text() == "1,Insula\n"


def test_fetch_abide_without_region_table(server, fetch):
    (server.root / REGION_TABLE).unlink()
    assert fetch().downloaded_count == 10
    server.requests.clear()
    assert (fetch().downloaded_count, server.requests) == (0, [])


@pytest.mark.parametrize(
    "proxy_prefix", ["http://ann:p%40ss@127.0.0.1", "ann:p%40ss@localhost", "localhost"]
)
def test_fetch_abide_through_proxy(server, fetch, monkeypatch, proxy_prefix):
    """The server is also the proxy, and identifies a proxied request by its absolute URL."""
    monkeypatch.setenv("http_proxy", f"{proxy_prefix}:{server.server_port}")
    request_paths = []
    monkeypatch.setattr(
        BucketHandler, "log_request", lambda self, *_: request_paths.append(self.path)
    )
    assert fetch().downloaded_count == 10
    assert all(path.startswith("http://127.0.0.1") for path in request_paths)
    password = "Basic " + base64.b64encode(b"ann:p@ss").decode() if "@" in proxy_prefix else None
    assert server.passwords == {password}


@pytest.mark.slow
def test_fetch_exits_on_sigint_during_request(server, tmp_path):
    server.faults = {SCAN: ["hang"]}
    url = f"http://127.0.0.1:{server.server_port}"
    command = [
        sys.executable,
        "-m",
        "neurosite",
        "fetch",
        "abide",
        tmp_path / "dest",
        "--base-url",
        url,
    ]
    # A background job ignores Ctrl-C, and so would its children.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, preexec_fn=restore_sigint, **streams) as process:
        while SCAN not in server.requests and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130  # the request itself would last 30 s
    assert read_files(tmp_path / "dest").items() < read_files(server.root).items()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_fetch_abide_with_custom_ca_bundle(server, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    settings = {"base_url": f"https://127.0.0.1:{server.server_port}", "attempts": 1}
    with pytest.raises(DownloadError, match="REQUESTS_CA_BUNDLE"):
        fetch_abide(tmp_path / "dest", **settings)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    assert fetch_abide(tmp_path / "dest", **settings).downloaded_count == 10
