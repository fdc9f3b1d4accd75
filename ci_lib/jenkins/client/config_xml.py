"""Reading and writing a job's `config.xml`, which is XML 1.1, with a parser of XML 1.0."""

import difflib
import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ci_lib.errors import ServiceFault

# XML 1.0 cannot even refer to a control character, so one from a private plane stands in for each while parsing.
_FIRST_STAND_IN = 0x10FF00
_CONTROL_CODES = range(32)
_CONTROL_CODE_BY_STAND_IN = {_FIRST_STAND_IN + code: code for code in _CONTROL_CODES}
_DECLARATION = re.compile(r"^\s*<\?xml.*?\?>")
_REFERENCE = re.compile(r"&#(?:x0*(?P<hexadecimal>[0-9a-fA-F]{1,2})|0*(?P<decimal>[0-9]{1,2}));")
# XML 1.1 allows these only as references.
_MUST_BE_REFERENCED = re.compile(r"[\x01-\x08\x0b-\x1f\x7f-\x9f\u2028]")
# An element named like a secret, a login in a URL, or a value that Jenkins has encrypted.
_SECRET = re.compile(r"(?i)(<[\w.]*(?:token|password|passphrase|secret)>)[^<]+|(://)[^/@\s<]+(?=@)|\{AQA[\w+/=]+\}")


def parse(text: str) -> Element:
    as_xml_1_0 = _REFERENCE.sub(_stand_in_for_control_character, _DECLARATION.sub("", text))
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    try:
        root = ElementTree.fromstring(as_xml_1_0, parser)
    except ElementTree.ParseError as error:
        raise ServiceFault(f"the job's config.xml cannot be read: {error}") from None
    for element in root.iter():
        if element.text:
            element.text = element.text.translate(_CONTROL_CODE_BY_STAND_IN)
        element.attrib = {name: value.translate(_CONTROL_CODE_BY_STAND_IN) for name, value in element.items()}
    return root


def _stand_in_for_control_character(reference: re.Match[str]) -> str:
    if reference["hexadecimal"]:
        code = int(reference["hexadecimal"], 16)
    else:
        code = int(reference["decimal"])
    if code in _CONTROL_CODES and chr(code) not in "\t\n\r":
        return chr(_FIRST_STAND_IN + code)
    return reference[0]


def write(root: Element) -> str:
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "unicode")
    text = _MUST_BE_REFERENCED.sub(lambda match: f"&#x{ord(match[0]):x};", text)
    return f"<?xml version='1.1' encoding='UTF-8'?>\n{text}\n"


def diff(name: str, before: str, after: str) -> str:
    """Return a diff that is fit to be shown, although the lines around a change may hold secrets."""
    old_lines = without_secrets(before).splitlines(keepends=True)
    new_lines = without_secrets(after).splitlines(keepends=True)
    return "".join(difflib.unified_diff(old_lines, new_lines, f"{name}/config.xml", f"{name}/config.xml (wanted)"))


def without_secrets(text: str) -> str:
    return _SECRET.sub(r"\1\2****", text)


def child(parent: Element, path: str) -> Element:
    """Return the element at `path`, and make it first if it is not there."""
    element = parent
    for tag in path.split("/"):
        existing = element.find(tag)
        element = ElementTree.SubElement(element, tag) if existing is None else existing
    return element


def put(parent: Element, path: str, text: str | None) -> None:
    """Set the text of the element at `path`. None leaves what is there."""
    if text is not None:
        child(parent, path).text = text
