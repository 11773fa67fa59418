from hypothesis import given, settings
from hypothesis import strategies as st

from batchyard.containers.shepherd.output import MAX_LINE_BYTES, Lines

pieces = st.lists(st.text("ab\n", min_size=1).map(str.encode))


@settings(derandomize=True, database=None, deadline=None)
@given(pieces, st.booleans())
def test_every_line_is_labelled_once_however_it_arrives(chunks, unbuffered):
    lines = Lines(b"7: ", unbuffered)
    passed = [lines.feed(chunk) for chunk in chunks]
    assert unbuffered or all(piece.endswith(b"\n") for piece in passed if piece)
    whole = b"".join(passed) + lines.finish()
    assert whole.splitlines() == [b"7: " + line for line in b"".join(chunks).splitlines()]


def test_an_endless_line_is_not_hoarded():
    lines = Lines(b"", False)
    passed = sum(len(lines.feed(b"x" * 1000)) for _ in range(2000))
    assert 2_000_000 - passed == len(lines.finish()) <= MAX_LINE_BYTES
