"""Entry point for `gunicorn _wsgi:app`, `python _wsgi.py` and `label-studio-ml start .`."""

import sys

from backend import init_app
from backend.cli import main

if __name__ == "__main__":
    sys.exit(main(["serve", *sys.argv[1:]]))

app = init_app()
