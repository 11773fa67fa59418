"""Reads `scheduler.options`."""

import msgspec

from batchyard.model.section import Section
from batchyard.plugins.sched.interface import Options


class Settings(Section, frozen=True):
    pass


def read_settings(options: Options, kind: type[Settings]) -> Settings:
    try:
        return msgspec.convert(options, kind, strict=False)
    except msgspec.ValidationError as error:
        known = ", ".join(field.encode_name for field in msgspec.structs.fields(kind)) or "none"
        raise ValueError(f"{error}; its options are: {known}") from None
