"""Tests of the report page in a browser."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from testing.browser import CHROMIUM, open_chromium_tab

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with open_chromium_tab(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture
def local_address():
    """Yield a URL on a local server that rejects every request."""
    with ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/figure.png"
        server.shutdown()


@pytest.mark.slow
def test_page_shows_all_figures_without_requests(tab, full_report, tmp_path):
    shutil.copy(full_report / "report.html", tmp_path)
    assert tab.open(tmp_path / "report.html") == []
    assert tab.list_broken_images() == []
    assert (
        tab.evaluate_script("document.images.length")
        == len(list(full_report.glob("figures/*.svg")))
        > 10
    )


@pytest.mark.slow
def test_tab_detects_request_and_broken_image(tab, full_report, tmp_path, local_address):
    faults = f'<img alt="remote" src="{local_address}"><img alt="cut" src="data:image/svg+xml,<s">'
    page = tmp_path / "faulty.html"
    content = (full_report / "report.html").read_bytes()
    page.write_bytes(content.replace(b"<main>", b"<main>" + faults.encode()))
    assert tab.open(page) == [local_address]
    assert tab.list_broken_images() == ["remote", "cut"]


@pytest.mark.slow
def test_result_is_on_first_screen_and_link_expands_section(tab, full_report):
    tab.open(full_report / "report.html")
    assert tab.evaluate_script(
        "document.querySelector('dd').getBoundingClientRect().bottom < innerHeight"
    )
    assert "AUC of" in tab.evaluate_script("document.querySelector('dd').textContent")
    count_expanded = "document.querySelectorAll('details[open]').length"
    assert tab.evaluate_script(count_expanded) == 0
    tab.evaluate_script("document.querySelectorAll('nav a')[1].click() ?? true")
    assert tab.evaluate_script(count_expanded) == 1
