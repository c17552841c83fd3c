"""The command line as it was typed, for advice that can be pasted."""

import shlex
from contextvars import ContextVar

TYPED: ContextVar[list[str] | None] = ContextVar("typed", default=None)  # None in a Python caller


def again_with(key: str, value: object) -> str | None:
    """Hydra wants its overrides together, so the new one goes right after the last."""
    if (typed := TYPED.get()) is None:
        return None
    words = [word for word in typed if not word.startswith(f"{key}=")]
    overrides = [index for index, word in enumerate(words) if "=" in word and not word.startswith("-")]
    words.insert(overrides[-1] + 1 if overrides else len(words), f"{key}={value}")
    return shlex.join(["td-deep", *words])
