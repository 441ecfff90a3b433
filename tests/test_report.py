"""The report, as headless Chromium draws it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from trafficlib.config import load_settings
from trafficlib.panels import Layer, Map, Table
from trafficlib.store.registry import Registry

NAME = """</script><img src=x onerror="document.title='run'"> 'A&B'"""


def drawn(page, folder):
    """The page's body once its script has run, and the browser's console."""
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update --enable-logging=stderr"
    flags += " --virtual-time-budget=60000"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    command = [chromium, *flags.split(), f"--user-data-dir={folder}", page.as_uri()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True)
    body = re.sub(r"<script\b.*?</script>", "", result.stdout, flags=re.DOTALL)
    return body, [line for line in result.stderr.splitlines() if ":CONSOLE" in line]


def test_every_figure_draws_and_names_stay_text(demo_home, tmp_path, cli):
    home = shutil.copytree(demo_home, tmp_path / "home")
    flow, route = (Registry(load_settings(home), task).champion() for task in ("flow", "route"))
    stored = flow.folder / "evaluation.json"
    stored.write_text(stored.read_text().replace("990101", json.dumps(NAME)[1:-1]))
    place = Layer(name=NAME, paths=[[(0, 0), (1, 1)]], labels=[NAME], colour="red")
    scores = route.evaluation()
    scores.panels[:0] = [Map(title=NAME, base=[place, place]), Table(title="", rows=[{NAME: NAME}])]
    route.keep_evaluation(scores)
    cli("report", "--home", home)

    body, console = drawn(home / "report" / "index.html", tmp_path / "profile")

    assert console == []
    assert "<title>Traffic forecasts (synthetic data)</title>" in body
    assert "<img" not in re.sub(r'="[^"]*"', "", body)
    plots = re.findall(r'<div class="plot (\w+)( js-plotly-plot)?"', body)
    assert {kind for kind, _ in plots} == {"lines", "bars", "heatmap", "map"}
    assert all(is_drawn for _, is_drawn in plots)
    for tag in "option", "td", "h4", "text":
        texts = re.findall(rf'<{tag}\b(?:[^>"]|"[^"]*")*>([^<]*)<', body)
        assert any(NAME in html.unescape(text) for text in texts), tag
