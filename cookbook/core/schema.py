"""The base of every part of a stored file, and what a change to one of its fields costs."""

from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

Effect = Literal["reindex", "reevaluate", "recalibrate", "rerank", "none"]

SPACE: tuple[Effect, ...] = ("reindex", "reevaluate", "recalibrate")
FEATURES: tuple[Effect, ...] = ("reindex", "recalibrate")
QUERIES: tuple[Effect, ...] = ("reevaluate",)
RANKING: tuple[Effect, ...] = ("rerank",)
NO_EFFECT: tuple[Effect, ...] = ("none",)


@dataclass(frozen=True)
class Cost:
    """A snapshot field's annotation. Without `effects`, it has those of the enclosing field."""

    why: str = ""
    effects: tuple[Effect, ...] = ()


class Section(BaseModel):
    """Frozen, validated, and hashed one way."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, **fields: Any) -> Self:
        """Return a validated copy with some fields replaced."""
        return self.model_validate({**dict(self), **fields})

    def hashed(self, *, without: tuple[str, ...] = ()) -> dict[str, Any]:
        # Nulls are left out, so an optional field added later moves no stored identity.
        return self.model_dump(mode="json", exclude=set(without), exclude_none=True)


def field_costs(section: type[Section], effects: tuple[Effect, ...] = ()) -> dict[str, Cost]:
    """Return each field's cost by its dotted name. A section with a `why` changes as a whole."""
    costs = {}
    for name, declared in section.model_fields.items():
        cost = next((note for note in declared.metadata if isinstance(note, Cost)), Cost())
        own = cost.effects or effects
        kind = (get_args(declared.annotation) or (declared.annotation,))[0]
        if cost.why and own:
            costs[name] = Cost(cost.why, own)
        elif isinstance(kind, type) and issubclass(kind, Section):
            costs |= {f"{name}.{key}": inner for key, inner in field_costs(kind, own).items()}
        else:
            raise TypeError(f"{section.__name__}.{name} declares no Cost")
    return costs


def first_problem(error: ValidationError) -> str:
    """Return pydantic's first complaint, after the name of its field if it has one."""
    problem = error.errors()[0]
    where = ".".join(map(str, problem["loc"]))
    return ": ".join(filter(None, (where, problem["msg"].removeprefix("Value error, "))))
