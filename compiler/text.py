"""Users' text in accelc's own."""


def printable(name: str) -> str:
    """A name from a user's file, with no line break or terminal control left in it."""
    return name if name.isprintable() else repr(name)
