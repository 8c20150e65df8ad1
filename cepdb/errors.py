"""Messages that are meant for the user."""


class CepdbError(Exception):
    """Something the user can put right. The message names the cause and, where there is one, the remedy."""


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that data cannot steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
