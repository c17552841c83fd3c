"""The one error that users see without a traceback."""


class InputError(ValueError):
    """Bad input. The message is one line that names the key or file, and the cause."""


def one_line(error: BaseException) -> str:
    """Someone else's exception, fit for such a message."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
