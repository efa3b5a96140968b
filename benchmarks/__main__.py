"""`python -m benchmarks [NAME ...]` runs those benchmarks, or all of them, and prints Markdown tables."""

import importlib
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ALL = ["predict"]

for name in sys.argv[1:] or ALL:
    module = importlib.import_module(f"benchmarks.{name}")
    print(f"\n{module.__doc__}\n", flush=True)
    with TemporaryDirectory() as folder:
        module.run(Path(folder))
