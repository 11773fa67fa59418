"""The base of immutable records.

Fields travel and are stored by name, and defaults are left out, so a later release may add a field
with a default but must not change an existing default.
"""

from typing import Annotated

import msgspec

from batchyard.model.limits import MAX_AMOUNT, MAX_NUMBER, MAX_TEXT_LENGTH

Text = Annotated[str, msgspec.Meta(max_length=MAX_TEXT_LENGTH)]
Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_NUMBER)]
Positive = Annotated[int, msgspec.Meta(ge=1, le=MAX_NUMBER)]
Amount = Annotated[int, msgspec.Meta(ge=0, le=MAX_AMOUNT)]
Timestamp = Annotated[int, msgspec.Meta(ge=0, le=253_402_214_400)]
SignalNumber = Annotated[int, msgspec.Meta(ge=1, le=64)]


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    pass
