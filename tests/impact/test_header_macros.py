"""A string that only chooses a header names no file that a test reads."""

import pytest

from ci_lib.impact.header_macros import header_macros, without_definitions
from ci_lib.impact.spelt_paths import paths_in_strings

CONFIGURATION = """
/* It defines BACKEND. */
#if defined(BACKEND)
#error BACKEND is set already
#elif defined(__powerpc__)
#define BACKEND \\
    "powerpc.inc"
#else
#define BACKEND "x86.inc" // BACKEND
#endif
#define KERNEL "blend.cu"
"""
ALL_PATHS = ["powerpc.inc", "x86.inc", "blend.cu"]


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ("#include BACKEND\n", ["blend.cu"]),
        ("int main() {}\n", ALL_PATHS),
        ("#include BACKEND\nint main() { return !fopen(BACKEND, mode); }\n", ALL_PATHS),
        ("#include BACKEND\n#define PATH BACKEND\n", ALL_PATHS),
        ('#include BACKEND\nconst char *address = "file://" BACKEND;\n', ALL_PATHS),
    ],
)
def test_a_macro_names_its_files_unless_it_is_only_included(user, expected):
    sources = {"configuration.h": CONFIGURATION, "user.c": user}

    macros = header_macros(list(sources), sources.__getitem__)

    assert list(paths_in_strings(without_definitions(CONFIGURATION, macros))) == expected
