"""Finds the macros that only choose a header, as in `#define BACKEND "x86.h"` and `#include BACKEND`.

Their strings name no file that a program reads when it runs, and the scan tells which header was chosen.
"""

import re
from collections.abc import Callable, Collection, Sequence

_INCLUDED_MACRO = re.compile(r"#[ \t]*include[ \t]+([A-Za-z_]\w*)")
_DEFINITION = re.compile(r'#[ \t]*define[ \t]+(?P<macro>\w+)(?:[ \t]|\\\n)+"[^"\n]*"')
# A string is matched so that nothing in it starts a comment. The rest cannot put a macro's value into a program.
_STRING_OR_NO_CODE = re.compile(
    r"""
      (?P<string> '\\?"' | "(?:\\.|[^"\\\n])*" )
    | //[^\n]* | /\*(?s:.*?)\*/
    | \#[ \t]*(?:include|error|warning|undef|if|elif)[^\n]* | \#[ \t]*define[ \t]+\w+
    """,
    re.VERBOSE,
)


def header_macros(file_names: Sequence[str], read: Callable[[str], str]) -> set[str]:
    """Return the macros that one of these sources includes, and that none uses in any other way."""
    macros = {macro for name in file_names for macro in _INCLUDED_MACRO.findall(read(name))}
    for name in file_names:
        if not macros:
            break
        source = read(name)
        if any(macro in source for macro in macros):
            code = _STRING_OR_NO_CODE.sub(lambda match: match["string"] or " ", source)
            macros.difference_update(re.findall(r"\w+", code))
    return macros


def without_definitions(source: str, macros: Collection[str]) -> str:
    if not macros:
        return source
    return _DEFINITION.sub(lambda match: "" if match["macro"] in macros else match[0], source)
