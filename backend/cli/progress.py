"""Shows on standard error how far a command has come."""

import sys
import threading
import time


class ProgressLine:
    """Rewritten in place on a terminal. A log gets a line every few seconds, and none for quick work."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._every = 0.1 if self._terminal else 5.0
        self._shown_at = time.monotonic() - self._terminal
        self._moved = threading.Event()
        self._lock = threading.Lock()
        self._width = 0

    def __call__(self, what: str, done: int, total: int) -> None:
        with self._lock:
            self._moved.set()
            self._show(f"{what}: {done:,} of {total:,}", last=done >= total)
            if done == 0 < total:
                self._moved = threading.Event()
                waiting = f"{what}: 0 of {total:,}", self._moved
                threading.Thread(target=self._count_seconds, args=waiting, daemon=True).start()

    def stop(self) -> None:
        """Leaves the terminal ready for a message."""
        with self._lock:
            self._moved.set()
            if self._width:
                print(file=sys.stderr)

    def _count_seconds(self, text: str, moved: threading.Event) -> None:
        """Label Studio can take minutes over an export, and says nothing until it is done."""
        started = time.monotonic()
        while not moved.wait(1):
            with self._lock:
                if not moved.is_set():
                    self._show(f"{text}, after {time.monotonic() - started:.0f} s", last=False)

    def _show(self, text: str, last: bool) -> None:
        if time.monotonic() >= self._shown_at + self._every or (self._terminal and last):
            in_place = self._terminal and not last
            print(text.ljust(self._width), end="\r" if in_place else "\n", file=sys.stderr, flush=True)
            self._shown_at, self._width = time.monotonic(), len(text) * in_place
