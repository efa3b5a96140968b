"""`python -m benchmarks [NAME ...]` runs those benchmarks, or all of them, and prints Markdown tables."""

import argparse
import importlib
import multiprocessing
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ALL = [
    "predict",
    "load",
    "live_report",
    "files",
    "certificate",
    "partial_round",
    "review",
    "team",
    "label_studio",
    "releases",
    "bulk",
    "finishing",
    "choosing",
    "scaling",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(ALL))
parser.add_argument(
    "--sizes", type=int, nargs="+", default=[1000, 100_000, 1_000_000], help="numbers of tasks"
)
parser.add_argument(
    "--projects", type=int, nargs="+", default=[1000, 10_000], help="numbers of tasks in real Label Studio"
)
DATABASES = ["postgresql", "sqlite"]
parser.add_argument("--databases", nargs="+", choices=DATABASES, default=DATABASES, help="Label Studio's")
parser.add_argument("--data", type=Path, help="a folder with pac-stance.csv and pac-imagenet.csv")
parser.add_argument("--beside", type=Path, help="the blind-policy program of another release")
options = parser.parse_args()
# Without bytecode, both sides' commands would be timed compiling their libraries.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def run(name):
    module = importlib.import_module(f"benchmarks.{name}")
    print(f"\n{module.__doc__}\n", flush=True)
    with TemporaryDirectory() as folder:
        module.run(Path(folder), options)


# Each in a process of its own, so that none leaves its variables or its memory to the next.
for name in options.names or ALL:
    process = multiprocessing.get_context("fork").Process(target=run, args=[name])
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(1)
