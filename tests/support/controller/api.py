"""HTTP to the controller. The product's client is not used here, so that its faults cannot hide the driver's."""

import base64
import json
import time
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import requests

from tests.support.controller.settings import MARK

SCRIPTS = Path(__file__).parent / "groovy"


class Api:
    def __init__(self, login):
        self.url = login["JENKINS_URL"].rstrip("/") + "/"
        self._auth = (login["JENKINS_USER"], login["JENKINS_TOKEN"])

    def get(self, path, **query):
        return _checked(self._send("GET", path, params=query))

    def read(self, path, tree):
        """Return the `api/json` under `path`, or None if the controller has no such thing."""
        response = self._send("GET", f"{path}api/json", params={"tree": tree})
        if response.status_code == 404:
            return None
        return _checked(response).json()

    def post(self, path, form=None, **query):
        return _checked(self._send("POST", path, data=form, params=query))

    def post_xml(self, path, element, **query):
        body = ElementTree.tostring(element, encoding="utf-8")
        headers = {"Content-Type": "application/xml; charset=utf-8"}
        return _checked(self._send("POST", path, data=body, params=query, headers=headers))

    def run_script(self, name, **arguments):
        """Run a file of groovy/ in the script console, with `arguments` as a map. Return the JSON that it prints."""
        encoded = base64.b64encode(json.dumps(arguments).encode()).decode()
        text = f"new String('{encoded}'.decodeBase64(), 'UTF-8')"
        binding = f"arguments = new groovy.json.JsonSlurperClassic().parseText({text})\n"
        script = binding + (SCRIPTS / f"{name}.groovy").read_text()
        printed = self.post("scriptText", {"script": script}).text
        try:
            return json.loads(printed)
        except ValueError:
            raise RuntimeError(f"{name}.groovy failed on the controller:\n{printed[:1500]}") from None

    def remove_leftover(self, path):
        """Free a name that is global to the controller, unless somebody else is using it."""
        found = self.read(path, "description")
        if found is None:
            return
        if found["description"] != MARK:
            raise RuntimeError(f"The scenarios need the name of {self.url}{path}. Rename or delete what has it.")
        self.post(f"{path}doDelete")

    def is_up(self):
        try:
            return self._send("GET", "api/json", params={"tree": "mode"}).ok
        except requests.ConnectionError:
            return False

    def _send(self, method, path, **options):
        return requests.request(method, self.url + path, auth=self._auth, timeout=120, allow_redirects=False, **options)


def _checked(response):
    if not response.ok:
        request = response.request
        raise RuntimeError(f"{request.method} {request.url} answered {response.status_code}:\n{response.text[:3000]}")
    return response


def item_path(*names):
    return "".join(f"job/{quote(name, safe='')}/" for name in names)


def element(tag, **children):
    """Return an XML element whose children hold only text."""
    parent = ElementTree.Element(tag)
    for name, text in children.items():
        ElementTree.SubElement(parent, name).text = str(text)
    return parent


def poll(condition, what, seconds=120):
    """Return the first true value of `condition`. Each try is a request, so this is slower than `wait_until`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.2)
    return value
