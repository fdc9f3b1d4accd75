"""Reading and writing a job's `config.xml`, which is XML 1.1, with a parser of XML 1.0."""

import difflib
import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ci_lib.errors import ServiceFault

# XML 1.0 cannot even refer to a control character, so one from a private plane stands in for each while parsing.
_STAND_IN = 0x10FF00
_REFERENCE = re.compile(r"&#(?:x0*([0-9a-fA-F]{1,2})|0*([0-9]{1,2}));")
_ESCAPED = re.compile(r"[\x01-\x08\x0b-\x1f\x7f-\x9f\u2028]")
_SECRET = re.compile(r"(?i)(<[\w.]*(?:token|password|passphrase|secret)>)[^<]+|(://)[^/@\s<]+(?=@)|\{AQA[\w+/=]+\}")


def parse(text: str) -> Element:
    def stand_in(found: re.Match[str]) -> str:
        code = int(found[1], 16) if found[1] else int(found[2])
        return chr(_STAND_IN + code) if code < 32 and chr(code) not in "\t\n\r" else found[0]

    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    try:
        root = ElementTree.fromstring(_REFERENCE.sub(stand_in, re.sub(r"^\s*<\?xml.*?\?>", "", text)), parser)
    except ElementTree.ParseError as error:
        raise ServiceFault(f"the job's config.xml cannot be read: {error}") from None
    restored = {_STAND_IN + code: code for code in range(32)}
    for element in root.iter():
        element.text = element.text and element.text.translate(restored)
        element.attrib = {name: value.translate(restored) for name, value in element.items()}
    return root


def write(root: Element) -> str:
    ElementTree.indent(root)
    text = _ESCAPED.sub(lambda found: f"&#x{ord(found[0]):x};", ElementTree.tostring(root, "unicode"))
    return f"<?xml version='1.1' encoding='UTF-8'?>\n{text}\n"


def diff(name: str, before: str, after: str) -> str:
    """For showing: the lines around a change may hold an administrator's secrets."""
    old, new = (without_secrets(text).splitlines(True) for text in (before, after))
    return "".join(difflib.unified_diff(old, new, f"{name}/config.xml", f"{name}/config.xml (wanted)"))


def without_secrets(text: str) -> str:
    return _SECRET.sub(r"\1\2****", text)


def child(parent: Element, path: str) -> Element:
    """The element at `path`, made if it is not there."""
    for tag in path.split("/"):
        found = parent.find(tag)
        parent = ElementTree.SubElement(parent, tag) if found is None else found
    return parent


def put(parent: Element, path: str, text: str | None) -> None:
    """None leaves what is there."""
    if text is not None:
        child(parent, path).text = text
