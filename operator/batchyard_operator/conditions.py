"""Conditions, as both kinds have them in their status."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from batchyard.model.section import Section
from batchyard_operator.api import timestamp

_MAX_MESSAGE = 4096


class Condition(Section, frozen=True):
    """One aspect of the object's state."""

    type: Annotated[str, Meta(description="Which aspect.")]
    status: Annotated[Literal["True", "False", "Unknown"], Meta(description="Whether it holds.")]
    reason: Annotated[str, Meta(description="Why, in one word.")]
    message: Annotated[str, Meta(description="Why, for people.")]
    observed_generation: Annotated[int, Meta(description="The generation that it is about.")]
    last_transition_time: Annotated[
        str, Meta(description="When its status last changed.", extra_json_schema={"format": "date-time"})
    ]


def conditions_of(body: Mapping[str, Any]) -> dict[str, Condition]:
    found = msgspec.convert(body.get("status", {}).get("conditions", []), list[Condition])
    return {condition.type: condition for condition in found}


def conditions(body: Mapping[str, Any], facts: Iterable[tuple[str, bool, str, str]]) -> tuple[Condition, ...]:
    """From (type, holds, reason, message). One whose status is as in `body` keeps its time."""
    before, generation, made = conditions_of(body), body["metadata"]["generation"], []
    for kind, holds, reason, message in facts:
        status: Literal["True", "False"] = "True" if holds else "False"
        old = before.get(kind)
        since = old.last_transition_time if old and old.status == status else timestamp()
        made.append(Condition(kind, status, reason, message[:_MAX_MESSAGE], generation, since))
    return tuple(made)
