"""How the merger gets profiles from a node whose folder it does not share. Each question has one answer."""

from typing import Annotated

from msgspec import Meta

from batchyard.model.record import Record, Text

CHUNK_BYTES = 8 << 20


class Message(Record, frozen=True, tag=True):
    pass


class ListProfiles(Message, frozen=True):
    pass


class Profiles(Message, frozen=True):
    stems: dict[int, list[str]]
    """By job, the names of the files that it may have left here, less their suffix."""


class ReadProfile(Message, frozen=True):
    stem: Text
    suffix: Text
    offset: Annotated[int, Meta(ge=0)] = 0


class Chunk(Message, frozen=True):
    data: bytes | None
    """Shorter than CHUNK_BYTES at the end of the file, and None if there is no such file."""


class Release(Message, frozen=True):
    """The node forgets `stems`, and removes the files of those that are `merged`."""

    stems: list[Text]
    merged: list[Text]


class Released(Message, frozen=True):
    pass


class Trouble(Message, frozen=True):
    reason: str


Question = ListProfiles | ReadProfile | Release
Answer = Profiles | Chunk | Released | Trouble
