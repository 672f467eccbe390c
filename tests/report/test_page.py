"""The report in headless Chromium, driven through its DevTools pipe."""

import json
import os
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
)

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


class Browser:
    def __init__(self, profile):
        flags = [*FLAGS.split(), f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        # Chromium takes commands on descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", CHROMIUM, *flags]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.events, self.session = [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def receive(self):
        text = b"".join(iter(lambda: self.process.stdout.read(1).strip(b"\0"), b""))
        return json.loads(text)

    def call(self, method, **parameters):
        self.process.stdin.write(json.dumps({"id": 1, "method": method, "params": parameters, **self.session}).encode())
        self.process.stdin.write(b"\0")
        self.process.stdin.flush()
        while "id" not in (message := self.receive()):
            self.events.append(message)
        return message["result"]

    def open(self, path, width=1200, scheme="light"):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.events.append(self.receive())

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"]["value"]

    def mouse(self, kind, x, y):
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.process.terminate()
    browser.process.communicate()


def test_the_page_stands_alone_and_has_every_part(browser, mixed_run):
    browser.open(mixed_run.page)
    headings = browser.value("[...document.querySelectorAll('h2')].map(heading => heading.textContent)")
    assert {"Advice", "Timeline", "Critical path", "Time and bandwidth", "Memory", "Outputs", "Graph"} <= set(headings)
    spans = sum(event["ph"] == "X" for event in mixed_run.trace["traceEvents"])
    assert browser.value("+tracks.dataset.drawn") == spans
    assert f"{mixed_run.result['outputs']['total'][0]:.6g}" in browser.value("outputs.innerText")
    assert [sent["request"]["url"] for sent in browser.seen("Network.requestWillBeSent")] == [mixed_run.page.as_uri()]
    assert not browser.seen("Runtime.exceptionThrown") and not browser.seen("Log.entryAdded")


def test_the_timeline_zooms_and_names_what_is_pointed_at(browser, mixed_run):
    browser.open(mixed_run.page)
    box = browser.value("tracks.scrollIntoView(), tracks.getBoundingClientRect().toJSON()")
    whole = browser.value("+tracks.dataset.drawn")
    spans = [event for event in mixed_run.trace["traceEvents"] if event["ph"] == "X"]
    rest, end = next(span for span in spans if span["name"] == "rest"), max(s["ts"] + s["dur"] for s in spans)
    labels = browser.value("LABELS")
    x = box["left"] + labels + (box["width"] - labels) * (rest["ts"] + rest["dur"] / 2) / end
    told = []
    for y in range(int(box["top"]), int(box["bottom"]), 10):
        browser.mouse("mouseMoved", x, y)
        told.append(browser.value("pointed.textContent"))
    assert any(text.startswith("rest: ") for text in told)

    for kind, offset in (("mousePressed", 0), ("mouseMoved", 10), ("mouseReleased", 10)):
        browser.mouse(kind, box["left"] + labels + offset, box["top"] + 30)
    assert 0 < browser.value("+tracks.dataset.drawn") < whole
    assert browser.value("whole.click(), +tracks.dataset.drawn") == whole


@pytest.mark.parametrize(("scheme", "is_light"), [("light", True), ("dark", False)])
def test_the_page_follows_the_theme_and_fits_a_phone(browser, mixed_run, scheme, is_light):
    browser.open(mixed_run.page, width=390, scheme=scheme)
    for colour in (
        "getComputedStyle(document.body).backgroundColor",
        "getComputedStyle(graph.querySelector('rect')).fill",
    ):
        assert (browser.value(rf"+{colour}.match(/\d+/)[0]") > 128) == is_light
    assert browser.value("document.documentElement.scrollWidth") <= 390


def test_names_stay_text(browser, hostile_run, hostile):
    browser.open(hostile_run.page)
    text = browser.value("document.getElementById('time').textContent")
    assert all(name in text for name in hostile.shown)
    assert browser.value("document.querySelector('header p').textContent") == " ".join(hostile.names[:2])
    assert browser.value("[document.title, document.scripts.length]") == ["spec.toml: a run", 2]
    assert browser.value("document.querySelectorAll('img, b, u').length") == 0
    assert browser.value("+tracks.dataset.drawn") >= 7
    assert not browser.seen("Runtime.exceptionThrown") and not browser.seen("Log.entryAdded")
