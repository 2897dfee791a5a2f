"""Load glfuse's exports in the real Model Explorer and the real JupyterLab.

    pip install -e . playwright ai-edge-model-explorer jupyterlab
    python -m benchmarks.hosts [--pictures FOLDER]

Both are started on this machine's loopback address, and driven in Chromium.
"""

import argparse
import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

HOST = "127.0.0.1"
MODEL = Path(__file__).parents[1] / "tests" / "data" / "small" / "instance_norm_div.tflite"
SECONDS = 120


@contextmanager
def serving(module: str, words: list[str], folder: Path) -> Iterator[str]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", module, *words, f"--port={port}"]
    with subprocess.Popen(command, cwd=folder) as server:
        try:
            deadline = time.monotonic() + SECONDS
            while not is_listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{module} did not start")
                time.sleep(0.2)
            yield f"http://{HOST}:{port}"
        finally:
            server.terminate()


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


def in_model_explorer(page: Page, folder: Path) -> None:
    export = folder / "dispatches.json"
    fuse = [sys.executable, "-m", "glfuse", "fuse", MODEL, "--export", export]
    subprocess.run(fuse, check=True, stdout=subprocess.DEVNULL)
    results = json.loads(export.read_text())["results"]
    words = ["--no_open_in_browser", f"--host={HOST}"]
    with serving("model_explorer", words, folder) as address:
        data = {"models": [{"url": str(MODEL)}], "nodeData": [str(export)]}
        page.route("**/check_new_version", lambda route: route.abort())
        page.goto(f"{address}/?data={json.dumps(data)}")
        # Its table has a row for each node that it could match with an entry.
        values = page.locator("node-data-provider-summary-panel td:last-child")
        values = values.filter(has_text=re.compile(r"\d"))
        expect(values).to_have_count(len(results))
        shown = sorted(int(text) for text in values.all_inner_texts())
        assert shown == sorted(result["value"] for result in results.values()), shown


def in_jupyter(page: Page, folder: Path) -> None:
    calls = [f"import glfuse; glfuse.{name}({str(MODEL)!r})" for name in ("check", "compile")]
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    notebook = {
        "cells": [blank | {"source": call} for call in calls],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        "nbformat": 4,
        "nbformat_minor": 4,
    }
    (folder / "look.ipynb").write_text(json.dumps(notebook))
    words = ["--no-browser", "--allow-root", f"--ip={HOST}", "--IdentityProvider.token=look"]
    words.append(f"--LabApp.workspaces_dir={folder}")
    with serving("jupyterlab", words, folder) as address:
        page.goto(f"{address}/lab/tree/look.ipynb?token=look")
        expect(page.get_by_text("| Idle")).to_be_visible()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.get_by_text("Run All Cells", exact=True).click()
        frames = page.locator("iframe[title=glfuse]")
        report, program = (frames.nth(number).content_frame for number in range(2))
        expect(program.locator(".verdict")).to_contain_text("Decisions only")
        expect(report.locator(".finding").first).to_contain_text("broadcast_operand_rebound")
        report.get_by_role("button", name="See the decision behind it").first.click()
        expect(report.locator(".outcome.good")).to_contain_text("Applied")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=Path, help="a folder for a screenshot of each")
    pictures = parser.parse_args().pictures
    expect.set_options(timeout=1000 * SECONDS)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for look in (in_model_explorer, in_jupyter):
            page = browser.new_page(viewport={"width": 1400, "height": 1000})
            try:
                look(page, Path(scratch))
            finally:
                if pictures:
                    page.screenshot(path=pictures / f"{look.__name__}.png")
            print(f"{look.__name__}: holds")


if __name__ == "__main__":
    main()
