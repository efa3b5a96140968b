"""What the ranking keeps of a task's text: short hashes of its words and word pairs, in no order."""

import re
from array import array
from itertools import islice, pairwise
from zlib import crc32

BUCKETS = 1 << 16
_MOST_WORDS = 128
# Chinese, Japanese and Thai put no space between words, so each of their characters stands for one.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u9fff]+")


def hash_words(text: str) -> bytes:
    words = [match[0].casefold() for match in islice(_WORD.finditer(text), _MOST_WORDS)]
    terms = (*words, *map(" ".join, pairwise(words)))
    return array("H", sorted({crc32(term.encode(errors="replace")) % BUCKETS for term in terms})).tobytes()
