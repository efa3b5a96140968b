"""Decodes a JSON array of objects a block at a time, so that memory does not grow with the file."""

import re
from collections.abc import Iterator
from typing import IO

import msgspec

# Blocks of a megabyte take nearly twice as long in all to decode and to free.
_BLOCK = 1 << 18
_TAIL = 1 << 14
_FIRST_KEYS = re.compile(rb'\s*\[\s*(\{\s*"[^"]*"\s*:)(?:[^,{\["]*,\s*("[^"]*"))?')
_NOT_JSON = re.compile(rb"NaN|Infinity|//|/\*|```")


def read_array[T](file: IO[bytes], item: type[T]) -> Iterator[list[T]]:
    """Raises msgspec's errors.

    A block is cut where an object starts as the first one did. If that was inside an item after all, the
    block is not valid JSON, and grows until another cut is.
    """
    decode = msgspec.json.Decoder(list[item]).decode  # type: ignore[valid-type]
    block = file.read(_BLOCK).removeprefix(b"\xef\xbb\xbf")
    keys = _FIRST_KEYS.match(block)
    second = rb'[^,{\["]*,\s*' + re.escape(keys[2]) if keys and keys[2] else b""
    start = re.compile(rb",(?=\s*" + re.escape(keys[1] if keys else b"{") + second + b")")
    size = _BLOCK
    while more := file.read(size):
        cut = start.search(block, max(0, len(block) - _TAIL)) or start.search(block, len(block) // 2)
        try:
            items = decode(b"".join((memoryview(block)[: cut.start()], b"]"))) if cut else None
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            items = None
        if cut and items is not None:
            block, size = b"".join((b"[", memoryview(block)[cut.end() :], more)), _BLOCK
            yield items
        else:
            block, size = block + more, size * 2
    try:
        items = decode(block)
    except msgspec.DecodeError as error:
        # Python's own `json` writes NaN, and msgspec gives only a position in this block.
        at = re.search(r"\(byte (\d+)\)$", str(error))
        if not (at and (found := _NOT_JSON.search(block, max(0, int(at[1]) - 1), int(at[1]) + 9))):
            raise
        raise msgspec.DecodeError(f"JSON does not allow {found[0].decode()}") from None
    yield items
