"""Turns a compile command into one that lists the files which it reads, and reads that list."""

import re
import shlex
from collections.abc import Iterator

# These options of a compiler take the next word, and say what it writes.
_OUTPUT_OPTIONS = ("-o", "-MF", "-MT", "-MQ", "--dependency-output", "--dependency-target-name")
_OUTPUT_FLAGS = ("-c", "-MD", "-MMD", "-MP", "--compile", "-fpch-preprocess", "-Winvalid-pch")
# Clang treats the rules of its passes as it would their objects. With these options it would compress them, or pass
# them through files whose names two scans may share.
_BUNDLING_OPTION = re.compile(r"--offload-compress(?:ion-level=.*)?|--?save-temps(?:=.*)?")
_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc")
_SHELL_OPERATORS = ("&&", "||", ";", "|", ">", "<")
_QUOTING = re.compile(r"""[\\'"]""")
_UNESCAPED_SPACE = re.compile(r"(?<!\\)\s+")
_TARGET = re.compile(r"(?m)^(?:\\.|[^:\n\\])*:(?= |$)")
_COMMENT = re.compile(r"(?m)^#.*")


def scan_command(command: str) -> list[str] | None:
    """Return the words of a command that prints Make's rules for the same compilation, or None if there is none.

    The rules go to standard output. A HIP compiler then prints one for the host and one for each GPU, whereas with
    `-MF` each would overwrite the one before, and headers that only device code includes would be missed.
    """
    try:
        # shlex is slow, and most commands need nothing of it.
        words = shlex.split(command) if _QUOTING.search(command) else command.split()
    except ValueError:
        return None
    if "__run_co_compile" in words and "--" in words:
        # CMake runs clang-tidy and its kin in front of the compiler.
        words = words[words.index("--") + 1 :]
    while words and words[0].rpartition("/")[2] in _LAUNCHERS:
        words = words[1:]
    if not words or any(word in _SHELL_OPERATORS or word.startswith("@") for word in words):
        return None
    words = [word for word in words if not _BUNDLING_OPTION.fullmatch(word)]
    # nvcc's `-dc` means `-c` as well, and defines a macro.
    words = ["-rdc=true" if word == "-dc" else word for word in words]
    return [*_without_outputs(_without_precompiled_header(words)), *_listing_options(words[0])]


def _listing_options(compiler: str) -> list[str]:
    if "nvcc" in compiler.rpartition("/")[2]:
        return ["-M"]
    # hipcc, under whatever name, drops the GPUs' passes when it sees `-M`, but does not know the long spelling. With
    # `-c` it adds no options for the linker, and with `-w` an option that goes unused is no error under `-Werror`.
    return ["-c", "--dependencies", "-w"]


def _without_outputs(words: list[str]) -> Iterator[str]:
    is_value = False
    for word in words:
        if not is_value and word not in _OUTPUT_OPTIONS and word not in _OUTPUT_FLAGS:
            yield word
        is_value = not is_value and word in _OUTPUT_OPTIONS


def _without_precompiled_header(words: list[str]) -> list[str]:
    """Leave out Clang's precompiled header, which is not built yet. CMake also names the header that it is made of."""
    for option, length in (("-include-pch", 4), ("-emit-pch", 2)):
        if option in words:
            start = words.index(option) - 1
            words = words[:start] + words[start + length :]
    return words


def prerequisites_in(rules: str) -> list[str]:
    """Return the paths in Make's rules, without their targets. A path may come several times."""
    text = _TARGET.sub("", _COMMENT.sub("", rules.replace("\\\n", " ")))
    if "\\" not in text and "$" not in text:
        return text.split()
    words = _UNESCAPED_SPACE.split(text.strip())
    return [re.sub(r"\\([ #:])", r"\1", word).replace("$$", "$") for word in words if word]
