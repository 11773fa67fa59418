"""Other people's text, made safe to show."""


def printable(text: str) -> str:
    """Line ends, escapes and direction marks are spelt out, as `\\n`, `\\x1b` and `\\u202e`."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
