"""What every mapping of `ci.yaml` is built from."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, ValidationInfo, model_validator

from ci_lib.config import fields
from ci_lib.config.validators import FROM_FILE


class Section(BaseModel):
    # Validators are built on first use, so that a command pays only for the sections that it reads.
    model_config = ConfigDict(frozen=True, extra="forbid", populate_by_name=True, defer_build=True)


# pydantic puts these into the location of an error, among the keys of the file.
TEXT_TAG = "<text>"
MAPPING_TAG = "<mapping>"


def _tag_of(value: object) -> str:
    if isinstance(value, dict | BaseModel):
        return MAPPING_TAG
    return TEXT_TAG


TextForm = TypeVar("TextForm")
MappingForm = TypeVar("MappingForm")

# A value with two forms. Its shape decides which is meant, so that only that form's errors are reported.
TextOrMapping = Annotated[
    Annotated[TextForm, Tag(TEXT_TAG)] | Annotated[MappingForm, Tag(MAPPING_TAG)], Discriminator(_tag_of)
]


class Conditional(Section):
    """A value that depends on a condition."""

    when: fields.Condition
    then: "Choice | None"
    else_: "Choice | None" = Field(default=None, alias="else")

    @model_validator(mode="before")
    @classmethod
    def _refuse_python_name_in_file(cls, data: object, info: ValidationInfo) -> object:
        if info.context == FROM_FILE and isinstance(data, dict) and "else_" in data:
            raise ValueError("unknown key 'else_'. Did you mean 'else'?")
        return data


Choice = TextOrMapping[fields.VariableValue, Conditional]
ImageChoice = TextOrMapping[fields.Reference, Conditional]
