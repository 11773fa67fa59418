"""The base of a manifest's parts: camelCase fields, and no unknown ones."""

import msgspec

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$"
PATH_PATTERN = r"^(/.*)?$"


class Section(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    pass
