"""Headless Chromium, controlled through its debugging pipe."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
]
# Chromium reads commands from file descriptor 3 and writes responses to 4.
REDIRECT = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'


class Tab:
    def __init__(self, process):
        self.process, self.pending, self.events, self.command_id = process, b"", [], 0
        self.session = {}
        target = self.send_command("Target.createTarget", url="about:blank")
        self.session = self.send_command("Target.attachToTarget", flatten=True, **target)

    def receive_message(self):
        while b"\0" not in self.pending:
            chunk = self.process.stdout.read1()
            assert chunk, "Chromium exited unexpectedly"
            self.pending += chunk
        text, _, self.pending = self.pending.partition(b"\0")
        self.events.append(message := json.loads(text))
        return message

    def send_command(self, method, **params):
        self.command_id += 1
        command = {"id": self.command_id, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        self.process.stdin.flush()
        while (message := self.receive_message()).get("id") != self.command_id:
            pass
        return message["result"]

    def get_events(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, page):
        """Load `page`, and return the URLs that it requested, except its own and data URLs."""
        self.send_command("Network.enable")
        self.send_command("Page.enable")
        self.send_command(
            "Page.setBypassCSP", enabled=True
        )  # otherwise the CSP would hide requests
        self.events.clear()
        self.send_command("Page.navigate", url=page.as_uri())
        while not self.get_events("Page.loadEventFired"):
            self.receive_message()
        urls = [event["request"]["url"] for event in self.get_events("Network.requestWillBeSent")]
        return [url for url in urls if url != page.as_uri() and not url.startswith("data:")]

    def evaluate_script(self, script):
        response = self.send_command("Runtime.evaluate", expression=script, returnByValue=True)
        return response["result"]["value"]

    def list_broken_images(self):
        return self.evaluate_script(
            "[...document.images].filter(i => !i.naturalWidth).map(i => i.alt)"
        )


@contextmanager
def open_chromium_tab(profile):
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    flags = [*FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if is_root else [])]
    command = ["sh", "-c", REDIRECT, "sh", CHROMIUM, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()
