"""The error that carries a message meant for the user."""


class CepdbError(Exception):
    """Something the user can put right. The message names the cause and, where there is one, the remedy."""
