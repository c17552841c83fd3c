"""The one error that users see without a traceback."""


class InputError(ValueError):
    """Bad input. The message is one line that names the key or file, and the cause."""
