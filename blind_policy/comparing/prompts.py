"""What a search may put in a prompt, and how its change is shown."""

import re
from collections.abc import Iterable
from difflib import unified_diff

_QUOTED_WORDS = 6
_SHORTEST_QUOTE = 20
_SENTENCE = re.compile(r"(?<=[.!?\n\u3002])")
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{2}|\w+")


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def quotes_whole(prompt: str, text: str) -> bool:
    """Whether a task is an example in the prompt. A short text can be there by chance."""
    text = " ".join(text.split())
    return _SHORTEST_QUOTE <= len(text) <= len(prompt) and text in " ".join(prompt.split())


def without_quotes(instructions: str, texts: Iterable[str], kept: str) -> str:
    """Drops each sentence that quotes a task, unless the instructions that are to be `kept` have it.

    A rationale can repeat the instructions, so they must hold no person's label for any one task.
    """
    runs: set[tuple[str, ...]] = set()
    for words in map(_words, texts):
        # Any rule names a word or two.
        length = max(3, min(len(words), _QUOTED_WORDS))
        runs.update(tuple(words[n : n + length]) for n in range(len(words) - length + 1))

    def quotes(sentence: str) -> bool:
        words = _words(sentence)
        starts = ((n, length) for n in range(len(words)) for length in range(3, _QUOTED_WORDS + 1))
        return any(tuple(words[n : n + length]) in runs for n, length in starts)

    sentences = _SENTENCE.split(instructions)
    return "".join(x for x in sentences if x.strip() in kept or not quotes(x)).strip()


def example(text: str, label: str) -> str:
    return f"Text: {' '.join(text.split())}\nLabel: {label}"


def diff(name: str, old: str, new: str) -> list[str]:
    """Lines that start with +, - or a space, under a heading."""
    lines = [*unified_diff(old.splitlines(), new.splitlines(), lineterm="", n=1000)][3:]
    return [f"{name}:", *lines] if lines else []
