"""The ways in which programs write a secret down, all of which are masked."""

import base64
import html
import json
import os
import re
from urllib.parse import quote, quote_plus

# A shorter line of a secret file, such as "}", would mask half the log. So would a shorter piece of base64.
_SHORTEST_MASKED_PART = 8
# A larger secret is masked only as it is, and as XML and JSON most often write it.
_LARGEST_ENCODED_BYTES = 32 << 10
# These are the widths of `base64` and of PEM files.
_BASE64_LINE_WIDTHS = (76, 64)
_BASE64_GROUP_BYTES = 3
_URL_SAFE_ALPHABET = bytes.maketrans(b"+/", b"-_")

_JSON_UNICODE_ESCAPE = re.compile(r"(?<=\\u)[0-9a-f]{4}")
_PERCENT_ESCAPE = re.compile(r"%[0-9A-F]{2}")
# Go, for one, escapes these in JSON.
_HTML_CHARACTERS_IN_JSON = str.maketrans({"<": r"\u003c", ">": r"\u003e", "&": r"\u0026"})
_WHITE_SPACE_IN_ATTRIBUTE = str.maketrans({"\n": "&#10;", "\r": "&#13;", "\t": "&#09;"})
# Each pair is how a writer of XML or HTML spells the double and the single quote.
_XML_QUOTES = (
    ('"', "'"),
    ("&quot;", "'"),
    ("&quot;", "&apos;"),
    ("&quot;", "&#x27;"),
    ("&quot;", "&#39;"),
    ("&#34;", "&#39;"),
)


def spellings_of(content: bytes) -> set[bytes]:
    """Return the texts to mask for a secret. Its long lines are among them, since a stage may print only a part."""
    secret = content.strip()
    text = os.fsdecode(secret)
    long_lines = [line.strip() for line in text.splitlines() if len(line.strip()) >= _SHORTEST_MASKED_PART]
    if len(secret) > _LARGEST_ENCODED_BYTES:
        usual_spellings = [text, *long_lines, html.escape(text, quote=False), json.dumps(text)[1:-1]]
        return set(map(os.fsencode, usual_spellings))

    spellings = _in_base64(secret)
    for part in {text, text.replace("\r\n", "\n"), *long_lines}:
        escaped = {part, *_in_xml(part), *_in_json(part), *_in_url(part), *_in_source_code(part)}
        spellings.update(map(os.fsencode, escaped))
        spellings.update(part.encode(encoding, "surrogatepass") for encoding in ("utf-16-le", "utf-16-be"))
    return spellings


def _in_xml(text: str) -> set[str]:
    escaped = html.escape(text, quote=False)
    spellings = {escaped.replace('"', double).replace("'", single) for double, single in _XML_QUOTES}
    spellings |= {spelling.translate(_WHITE_SPACE_IN_ATTRIBUTE) for spelling in spellings}
    return spellings | {spelling.encode("ascii", "xmlcharrefreplace").decode() for spelling in spellings}


def _in_json(text: str) -> set[str]:
    in_ascii = json.dumps(text)[1:-1]
    in_unicode = json.dumps(text, ensure_ascii=False)[1:-1]
    return {
        in_ascii,
        in_unicode,
        in_ascii.replace("/", r"\/"),
        in_unicode.replace("/", r"\/"),
        in_unicode.translate(_HTML_CHARACTERS_IN_JSON),
        _JSON_UNICODE_ESCAPE.sub(lambda digits: digits[0].upper(), in_ascii),
    }


def _in_url(text: str) -> set[str]:
    data = os.fsencode(text)
    # JavaScript's encodeURIComponent leaves the last set of characters as they are.
    spellings = {quote(data, safe=""), quote(data, safe="/"), quote_plus(data), quote(data, safe="!*'()")}
    return spellings | {_PERCENT_ESCAPE.sub(lambda escape: escape[0].lower(), spelling) for spelling in spellings}


def _in_source_code(text: str) -> set[str]:
    """Return the text as bash's `set -x`, `declare -p` and `printf %q` write it, and as Python's `repr` does."""
    return {
        text.replace("'", "'\\''"),
        re.sub(r'["$`\\]', r"\\\g<0>", text),
        re.sub(r"""[ !"$&'()*,;<>?\[\\\]^`{|}]""", r"\\\g<0>", text),
        repr(text)[1:-1],
        repr(os.fsencode(text))[2:-1],
    }


def _in_base64(secret: bytes) -> set[bytes]:
    """Return the secret as it appears in base64, alone or after something else, as in `user:password`."""
    encodings = [_base64_at(secret, offset) for offset in range(_BASE64_GROUP_BYTES)]
    spellings = {*encodings, *(encoding.translate(_URL_SAFE_ALPHABET) for encoding in encodings)}
    for whole in (base64.b64encode(secret), encodings[0]):
        spellings.add(whole)
        for width in _BASE64_LINE_WIDTHS:
            spellings.add(b"\n".join(whole[start : start + width] for start in range(0, len(whole), width)))
    return {spelling for spelling in spellings if len(spelling) >= _SHORTEST_MASKED_PART}


def _base64_at(secret: bytes, offset: int) -> bytes:
    """Return the characters that depend on the secret alone, if `offset` other bytes come before it."""
    encoded = base64.b64encode(bytes(offset) + secret)
    # A byte has eight bits, and a character six.
    first = (offset * 8 + 5) // 6
    end = (offset + len(secret)) * 8 // 6
    return encoded[first:end]
