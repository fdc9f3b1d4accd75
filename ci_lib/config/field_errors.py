"""Rewords pydantic's errors for someone who wrote YAML, and has never seen the model."""

from pydantic_core import ErrorDetails

from ci_lib.config.benchmarks import COMMAND_TAG, Command, Files
from ci_lib.config.model_keys import keys_at
from ci_lib.config.packages import CTEST_TAG, DEBS_TAG, CTestFolder, Debs, Tree
from ci_lib.config.problems import KeyPath, UnlocatedProblem, in_section, suggestion
from ci_lib.config.sections import MAPPING_TAG, TEXT_TAG
from ci_lib.config.steps import Step

# pydantic ends a location with this if a mapping's key is wrong, and not its value.
_KEY_MARKER = "[key]"
_MARKERS = (TEXT_TAG, MAPPING_TAG, CTEST_TAG, DEBS_TAG, COMMAND_TAG, _KEY_MARKER)
_QUOTING_HINT = "Put quotes around text that holds ': '."

_EXPECTED_BY_ERROR_TYPE = {
    "string_type": "text",
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "model_attributes_type": "a mapping",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
}
_YAML_NAMES_OF_TYPES = {dict: "a mapping", list: "a list", type(None): "nothing"}
_LONGEST_SHOWN_VALUE = 100


def problem_for(error: ErrorDetails, under: KeyPath = ()) -> UnlocatedProblem:
    """Return one of pydantic's errors as a problem. `under` is the path of the section that was validated."""
    path = (*under, *_key_path(error))
    if error["type"] == "extra_forbidden":
        known_keys = _keys_beside(error, path)
        hint = suggestion(str(path[-1]), known_keys) or f" The keys are {', '.join(known_keys)}."
        if known_keys == list(Step.model_fields):
            # YAML reads a script such as `echo a: b` as a mapping.
            hint += f" {_QUOTING_HINT}"
        return UnlocatedProblem(path, f"unknown key {path[-1]!r}{in_section(path)}.{hint}", at_key=True)
    if error["type"] == "missing":
        return UnlocatedProblem(path, f"missing key {path[-1]!r}{in_section(path)}", at_key=True)
    if error["type"] == "value_error":
        # One of our own checks raised it, so it has its words already.
        return UnlocatedProblem(path, str(error["ctx"]["error"]), at_key=_is_about_key(error))
    keys = [step for step in path if isinstance(step, str)]
    return UnlocatedProblem(path, f"{keys[-1]!r}{in_section(path)} {_what_is_wrong(error)}")


def _keys_beside(error: ErrorDetails, path: KeyPath) -> list[str]:
    """Return the keys that the mapping with a wrong key may have."""
    if CTEST_TAG in error["loc"][:-1]:
        return list(CTestFolder.model_fields)
    if DEBS_TAG in error["loc"][:-1]:
        return list(Debs.model_fields)
    if COMMAND_TAG in error["loc"][:-1]:
        return list(Command.model_fields)
    keys = keys_at(path[:-1])
    if keys == list(Files.model_fields):
        keys += list(Command.model_fields)
    if keys == list(Tree.model_fields):
        # A package whose key `ctest` or `debs` is misspelt is taken for a tree.
        keys += ["ctest", "debs"]
    return keys


def _is_about_key(error: ErrorDetails) -> bool:
    location = error["loc"]
    return bool(location) and location[-1] == _KEY_MARKER


def _key_path(error: ErrorDetails) -> KeyPath:
    """Return an error's location without the markers that pydantic puts among the keys of the file."""
    location = error["loc"]
    # A wrong key is the author's own text, and stays even if it happens to be spelt like a marker.
    wrong_key_indexes = set()
    if error["type"] == "extra_forbidden":
        wrong_key_indexes.add(len(location) - 1)
    if _is_about_key(error):
        wrong_key_indexes.add(len(location) - 2)
    return tuple(step for index, step in enumerate(location) if index in wrong_key_indexes or step not in _MARKERS)


def _what_is_wrong(error: ErrorDetails) -> str:
    """Return the rest of a sentence that starts with the key, such as "must be text, not a list"."""
    error_type = error["type"]
    if error_type == "too_short":
        return "is empty"
    if error_type == "too_long":
        return f"is over the limit of {error['ctx']['max_length']} entries"
    if error_type not in _EXPECTED_BY_ERROR_TYPE:
        return error["msg"].removeprefix("Input ")

    value = error["input"]
    actual = _YAML_NAMES_OF_TYPES.get(type(value)) or repr(value)[:_LONGEST_SHOWN_VALUE]
    message = f"must be {_EXPECTED_BY_ERROR_TYPE[error_type]}, not {actual}"
    if error_type == "string_type" and isinstance(value, dict):
        message += f". {_QUOTING_HINT}"
    return message
