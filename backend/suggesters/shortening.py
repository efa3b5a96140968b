"""Finds a prompt that the server cut down to its context. Ollama does that, and says so only in its log."""

from collections.abc import Callable

PADDING = " x" * 32
_SMALLEST_CONTEXT = 250


class Context:
    """A suspect prompt is sent again with padding. If it was cut, or fills the context, it cannot grow."""

    def __init__(self) -> None:
        self._longest_intact = 0

    def was_cut(self, characters: int, tokens: int, by_ollama: bool, padded: Callable[[], int]) -> bool:
        """`padded` gives the server's count for the prompt with padding, or 0 if it has none."""
        # Behind a proxy, Ollama is known by a count that is too low or that is a usual size of context.
        usual = (tokens + 1) % 1024 <= 4 or characters > 8 * tokens
        if tokens < _SMALLEST_CONTEXT or not (usual or (by_ollama and tokens > self._longest_intact)):
            return False
        if 0 < padded() < tokens + len(PADDING) // 4:
            return True
        self._longest_intact = max(self._longest_intact, tokens)
        return False
