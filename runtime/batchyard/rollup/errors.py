class RollupError(Exception):
    """The text is for the person who ran it."""
