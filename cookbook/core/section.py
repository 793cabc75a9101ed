"""The base of every part of a stored file: frozen, validated, and hashed one way."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, **fields: Any) -> Self:
        """A validated copy with some fields replaced."""
        return self.model_validate({**dict(self), **fields})

    def hashed(self, *, without: tuple[str, ...] = ()) -> dict[str, Any]:
        # Nulls are left out, so an optional field added later moves no stored identity.
        return self.model_dump(mode="json", exclude=set(without), exclude_none=True)


def first_problem(error: ValidationError) -> str:
    return error.errors()[0]["msg"].removeprefix("Value error, ")
