"""The download of DCAN's derivatives, against a server on loopback that lists keys as S3 does."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
from testing.dcan import write_dcan_session
from testing.writers import assert_same_scans, ensure_parent, make_study, write_abide

from neurosite.datasets.download import fetch_abide, fetch_abide2
from neurosite.datasets.transfer import DownloadError
from neurosite.io.reading import read_cohort
from neurosite.support.errors import NeurositeError

PAGE_SIZE = 5
STUDY = make_study(subject_count=4)
ABIDE2_SCANS = "data/Projects/ABIDE2/Derivatives/DCAN"


class ListingHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, root = urlsplit(self.path), self.server.root
        name, query = url.path.removeprefix("/bucket/"), dict(parse_qsl(url.query))
        self.server.requests.append(name or query)
        if name and not (root / name).is_file():
            self.send_error(404)
            return
        content = (root / name).read_bytes() if name else self.build_page(query)
        content = self.server.transform(name, content)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def build_page(self, query):
        assert query["list-type"] == "2"
        paths = (path for path in self.server.root.rglob("*") if path.is_file())
        keys = [str(path.relative_to(self.server.root)) for path in paths] + self.server.extra_keys
        keys = sorted(key for key in keys if key.startswith(query["prefix"]))
        end = int(query.get("continuation-token", "+/=0").removeprefix("+/=")) + PAGE_SIZE
        body = "".join(f"<Contents><Key>{k}</Key></Contents>" for k in keys[end - PAGE_SIZE : end])
        if end < len(keys):
            body += "<IsTruncated>true</IsTruncated>"
            body += f"<NextContinuationToken>+/={end}</NextContinuationToken>"
        namespace = "http://s3.amazonaws.com/doc/2006-03-01/"
        return f'<ListBucketResult xmlns="{namespace}">{body}</ListBucketResult>'.encode()

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    root = tmp_path_factory.mktemp("bucket")
    write_abide(root / "data/Projects/ABIDE_Initiative", STUDY)
    for index, (subject, series) in enumerate(STUDY.scans):
        abide_scans = root / "data/Projects/ABIDE/Derivatives/DCAN"
        write_dcan_session(abide_scans, f"00{subject}", "NYU", series)
        session = ("KKI1baseline", "NYU2baseline")[index // 2]
        write_dcan_session(root / ABIDE2_SCANS, 29001 + index, session, series)
        write_dcan_session(root / ABIDE2_SCANS, 29001 + index, session, series[:, :5], "HCP2016")
    for subject, session in [(29001, "KKI1followup1"), (50001, "UCLALongbaseline")]:
        write_dcan_session(root / ABIDE2_SCANS, subject, session, STUDY.series[1])
    tables = {
        "KKI_1": b"site_id\tparticipant_id\tdx_group\tage_at_scan \tsex\tmedication\n"
        b"ABIDEII-KKI_1\t29001\t2\t8.5\t1\ta\xa0b\nABIDEII-KKI_1\t29002\t1\t9\t2\tn/a\n",
        "NYU_2": b"participant_id\tsex\tdx_group\tfiq\n29003\t1\t2\t-9999\n29004\t1\t1\t110\n",
        "UCLA_Long": b"participant_id\tdx_group\n50001\t1\n",
    }
    raw_data = root / "data/Projects/ABIDE2/RawData"
    for site, content in tables.items():
        ensure_parent(raw_data / f"ABIDEII-{site}/participants.tsv").write_bytes(content)
    ensure_parent(raw_data / "ABIDEII-ETHZ_1/T1w.json").write_text("{}")
    return root


@pytest.fixture
def server(bucket, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), ListingHandler) as server:
        server.root, server.requests, server.extra_keys = bucket, [], []
        server.transform = lambda name, content: content
        server.url = f"http://127.0.0.1:{server.server_port}/bucket"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(server, tmp_path):
    def fetch_from_server(function=fetch_abide2, **settings):
        return function(tmp_path, **{"base_url": server.url, "pause": 0, "attempts": 2} | settings)

    return fetch_from_server


def censor_series(study):
    return [np.delete(series, [5, 9], axis=0) for series in study.series]


def test_fetch_abide2_gives_readable_cohort(server, fetch, caplog):
    summary = fetch()
    assert (summary.downloaded_count, summary.existing_count) == (9, 0)
    assert any("continuation-token" in request for request in server.requests)
    cohort = read_cohort(summary.directory)
    assert_same_scans(cohort, censor_series(STUDY))
    assert (cohort.classes, cohort.labels.tolist()) == (("control", "autism"), [0, 1, 0, 1])
    assert (cohort.sites.tolist(), cohort.exclusions) == (["KKI", "KKI", "NYU", "NYU"], ())
    expected = [[8.5, 1, np.nan], [9, 0, np.nan], [np.nan, 1, np.nan], [np.nan, 1, 110]]
    np.testing.assert_array_equal(cohort.people[["age", "sex", "fiq"]], expected)
    assert "2 scans are not downloaded" in caplog.text
    assert "no table for ABIDEII-ETHZ_1" in caplog.text


def test_fetch_abide2_resumes_and_works_offline(server, fetch):
    next(fetch().directory.rglob("*.mat")).unlink()
    assert fetch().downloaded_count == 1
    server.requests.clear()
    summary = fetch()
    assert (summary.downloaded_count, summary.existing_count, server.requests) == (0, 9, [])


@pytest.mark.parametrize("suffix", ["", "/data/Projects/ABIDE_Initiative/"])
def test_fetch_abide_with_dcan_pipeline(server, fetch, suffix):
    summary = fetch(fetch_abide, pipeline="dcan", base_url=server.url + suffix)
    cohort = read_cohort(summary.directory)
    assert cohort.subjects.tolist() == STUDY.ids
    assert_same_scans(cohort, censor_series(STUDY))
    with pytest.raises(NeurositeError, match="holds the other release of ABIDE"):
        fetch()


@pytest.mark.parametrize(
    ("transform_page", "message"),
    [
        (lambda page: page[:-9], "not an S3 listing"),
        (lambda page: b"<html>Please log in</html>", "not an S3 listing"),
        (lambda page: page.replace(b"NextContinuation", b"Other"), "no new continuation token"),
        (lambda page: page.replace(b"=10<", b"=5<"), "no new continuation token"),
    ],
)
def test_fetch_abide2_with_incomplete_listing(server, fetch, tmp_path, transform_page, message):
    server.transform = lambda name, content: content if name else transform_page(content)
    with pytest.raises(DownloadError, match=message):
        fetch()
    assert not (tmp_path / "Derivatives").exists()


def test_fetch_abide2_lists_invalid_files(server, fetch, tmp_path):
    server.transform = lambda name, content: b"Denied" if "sub-29002" in name else content
    with pytest.raises(DownloadError, match="Could not download 2 of the files"):
        fetch()
    assert not list(tmp_path.rglob("sub-29002*.*"))
    server.transform = lambda name, content: content
    assert fetch().downloaded_count == 2


def test_fetch_abide2_ignores_keys_outside_layout(server, fetch, bucket):
    name = next((bucket / ABIDE2_SCANS).rglob("*Gordon*")).name
    server.extra_keys = [f"{ABIDE2_SCANS}/sub-1/ses-a/func/../../{name}"]
    assert fetch().downloaded_count == 9


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        (fetch_abide2, {"atlas": "cc200"}, "choose from Gordon2014, HCP2016"),
        (fetch_abide2, {"atlas": "power"}, "no series of `atlas='Power2011'`"),
        (fetch_abide, {"pipeline": "dcan", "strategy": "filt_global"}, "has no `strategy`"),
    ],
)
def test_fetch_with_invalid_options(fetch, function, settings, message):
    with pytest.raises(NeurositeError, match=message):
        fetch(function, **settings)


def test_fetch_command_with_abide2(server, command, tmp_path):
    status, output = command(
        "fetch", "abide2", tmp_path, "--atlas", "hcp", "--base-url", server.url
    )
    assert (status, "9 files downloaded" in output) == (0, True)
    assert read_cohort(tmp_path).region_counts == (5,)
    arguments = ("--pipeline", "cpac", "--base-url", server.url)
    assert command("fetch", "abide2", tmp_path, *arguments)[0] != 0
