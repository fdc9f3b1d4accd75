"""Real Chromium, on pages that a loopback server sends with Jenkins' default policy."""

import base64
import os
import threading
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

from selenium import webdriver

from tests.support.parts import require_program

POLICY = "sandbox allow-same-origin; default-src 'none'; img-src 'self'; style-src 'self';"
_FLAGS = (
    "--headless=new",
    # Chromium's own sandbox cannot start as root, or in most containers.
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--hide-scrollbars",
)


class _Handler(SimpleHTTPRequestHandler):
    """Serves a folder as Jenkins serves a build's artifacts."""

    def do_GET(self):
        if self.path == "/favicon.ico":
            # A 404 would put an error in the browser's log, which tests expect to be empty.
            self.send_response(HTTPStatus.NO_CONTENT)
            self.end_headers()
        else:
            super().do_GET()

    def guess_type(self, path):
        if path.endswith(".log"):
            return "text/plain"
        return super().guess_type(path)

    def end_headers(self):
        self.send_header("Content-Security-Policy", POLICY)
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    """Serve the folder on loopback, and yield its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def chromium():
    """Yield the driver of a headless browser that can reach nothing but loopback."""
    options = webdriver.ChromeOptions()
    options.binary_location = require_program("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in _FLAGS:
        options.add_argument(flag)
    with mock.patch.dict(os.environ, SE_OFFLINE="true", SE_AVOID_STATS="true", no_proxy="localhost,127.0.0.1"):
        driver = webdriver.Chrome(options, webdriver.ChromeService(require_program("chromedriver")))
    with driver:
        yield driver


def visit(driver, url, width=1200, scheme="light"):
    """Open a page in a window of that width, with a light or a dark colour scheme."""
    metrics = {"width": width, "height": 600, "deviceScaleFactor": 1, "mobile": False}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    driver.get(url)


def screenshot(driver, most_height=3000):
    """Return a PNG of the whole page, or of its top if it is taller than `most_height`."""
    size = driver.execute_cdp_cmd("Page.getLayoutMetrics", {})["cssContentSize"]
    clip = {**size, "height": min(size["height"], most_height), "scale": 1}
    shot = driver.execute_cdp_cmd("Page.captureScreenshot", {"clip": clip, "captureBeyondViewport": True})
    return base64.b64decode(shot["data"])
