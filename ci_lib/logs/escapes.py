"""The escape sequences with which programs colour their output, make links and move the cursor."""

import re

ESCAPE_PATTERN = (
    r"\x1b(?:"
    # A control sequence, such as a colour or "erase the line".
    r"\[[0-?]*[ -/]*[@-~]"
    # A control string, such as a link or a window's title.
    r"|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"
    # Any other sequence, such as the choice of a character set with which `tput sgr0` starts.
    r"|[ -/]*[0-Z\\^-~]"
    r")"
)
ANSI_ESCAPE = re.compile(ESCAPE_PATTERN)
