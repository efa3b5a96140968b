"""Logging for servers and workers."""

import logging


def start_logging() -> None:
    """Leaves a host program's own set-up alone."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("backend").setLevel(logging.INFO)
