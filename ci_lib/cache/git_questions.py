"""What a script asks git that the files of the checkout do not answer."""

import re
from dataclasses import dataclass

# In Python or in JSON, quotes and commas stand between the words.
_GIT_COMMAND = re.compile(r"""\bgit["',]*[ \t]([^\n;&|]{0,400})""")
_HISTORY = re.compile(
    r"""
      (?<![\w./-]) (?: describe | log | shortlog | rev-list | merge-base | show | tag | name-rev | blame ) (?![\w./-])
    | \b (?: rev-parse | diff | diff-tree | cat-file ) \b .* (?: HEAD | origin/ | \.\. )
    """,
    re.VERBOSE,
)
_BRANCH = re.compile(r"(?<![\w./-])(?:branch|symbolic-ref|--abbrev-ref)(?![\w./-])")
_BASE = re.compile(r"merge-base|origin/|\w\.\.")


@dataclass(frozen=True)
class GitQuestions:
    # The commit, its message, its ancestors or its tags.
    history: bool
    # The name of the branch that is checked out.
    branch: bool
    # Where the commit has left another branch.
    base: bool


def git_questions_in(text: str) -> GitQuestions:
    arguments = "\n".join(_GIT_COMMAND.findall(text))
    return GitQuestions(
        history=_HISTORY.search(arguments) is not None,
        branch=_BRANCH.search(arguments) is not None,
        base=_BASE.search(arguments) is not None,
    )
