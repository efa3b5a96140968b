"""Finds a program on PATH, or installs it in the user's cache without root."""

import asyncio
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from blind_policy.errors import UserError

LABEL_STUDIO_RELEASE = "1.23.2"


def conda_program(name: str, spec: str | None = None) -> str:
    def install(prefix: Path) -> None:
        import rattler

        async def run() -> None:
            virtual = rattler.VirtualPackage.detect()
            records = await rattler.solve(["conda-forge"], [spec or name], virtual_packages=virtual)
            await rattler.install(records, prefix, show_progress=False)

        asyncio.run(run())

    return shutil.which(name) or str(cached(name, install) / "bin" / name)


def label_studio_program(release: str = LABEL_STUDIO_RELEASE) -> str:
    """In an environment of its own, because it pins old releases of `openai` and `redis`."""

    def install(prefix: Path) -> None:
        from uv import find_uv_bin

        uv = [find_uv_bin(), "--no-config", "--quiet"]
        subprocess.run([*uv, "venv", "--python", sys.executable, prefix], check=True)
        subprocess.run([*uv, "pip", "install", "--python", prefix, f"label-studio=={release}"], check=True)

    return str(cached(f"label-studio-{release}", install) / "bin" / "label-studio")


def cached(name: str, install: Callable[[Path], None]) -> Path:
    """The folder that `install` filled, now or in an earlier run that got to the end."""
    folder = user_cache_path("blind-policy", ensure_exists=True) / name
    with FileLock(f"{folder}.lock"):
        if not (folder / ".complete").exists():
            print(f"Installing {name} (first run only) ...", file=sys.stderr, flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            try:
                install(folder)
            except Exception as error:
                cause = str(error).partition("\n")[0] or type(error).__name__
                raise UserError(
                    f"Could not install {name} ({cause}); check the network and try again."
                ) from None
            (folder / ".complete").touch()
    return folder
