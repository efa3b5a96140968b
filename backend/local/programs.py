"""Finds a program on PATH, or installs it in the user's cache without root."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
lazy import asyncio
lazy from concurrent.futures import ThreadPoolExecutor

from filelock import FileLock
from platformdirs import user_cache_path
lazy import rattler
lazy from uv import find_uv_bin

from blind_policy.errors import UserError
lazy from backend.store.fitness import is_new_enough

LABEL_STUDIO_RELEASE = "1.23.2"
# Label Studio pins libraries that have no build for a later Python.
_LABEL_STUDIO_PYTHON = "3.13"


def conda_program(name: str, spec: str | None = None) -> str:
    return shutil.which(name) or str(_conda_package(name, spec or name) / "bin" / name)


def redis_program() -> str:
    """One on PATH is passed over if it is too old, or does not run."""
    if found := shutil.which("redis-server"):
        with suppress(OSError, subprocess.SubprocessError):
            said = subprocess.check_output([found, "--version"], stderr=subprocess.DEVNULL, timeout=30)
            if (version := re.search(rb" v=(\d+\.\d+)", said)) and is_new_enough(version[1].decode()):
                return found
    return str(_conda_package("redis-server", "redis-server") / "bin" / "redis-server")


def _conda_package(name: str, spec: str) -> Path:
    async def install(prefix: Path) -> None:
        records = await rattler.solve(
            ["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=False)

    def in_own_thread(prefix: Path) -> None:
        # The caller's thread may be running an event loop already.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, install(prefix)).result()

    return cached(name, in_own_thread)


def label_studio_program(release: str = LABEL_STUDIO_RELEASE) -> str:
    """In an environment of its own, on an interpreter of its own: it pins old releases of our libraries."""

    def install(prefix: Path) -> None:
        # One on PATH may be a version manager's stub that does not run.
        python = _conda_package(f"python-{_LABEL_STUDIO_PYTHON}", f"python {_LABEL_STUDIO_PYTHON}.* *_cp313")
        uv = [find_uv_bin(), "--no-config", "--quiet"]
        run_installer(*uv, "venv", "--python", python / "bin" / "python", prefix)
        run_installer(
            *uv, "pip", "install", "--compile-bytecode", "--python", prefix, f"label-studio=={release}"
        )

    return str(cached(f"label-studio-{release}", install) / "bin" / "label-studio")


def run_installer(*command: str | Path, cwd: Path | None = None, **variables: str) -> None:
    """Fails with the end of what the installer printed, which is where it names the cause."""
    done = subprocess.run(
        command,
        cwd=cwd,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    if done.returncode:
        raise OSError(done.stdout[-1500:].strip() or f"{Path(command[0]).name} exited with {done.returncode}")


def cached(name: str, install: Callable[[Path], None]) -> Path:
    """The folder that `install` filled, now or in an earlier run that got to the end."""
    folder = user_cache_path("blind-policy", ensure_exists=True) / name
    with FileLock(f"{folder}.lock"):
        if not (folder / ".complete").exists():
            print(f"Installing {name} (first run only) ...", file=sys.stderr, flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            try:
                install(folder)
            except UserError:
                raise
            except Exception as error:
                cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
                raise UserError(f"Could not install {name}: {cause}.") from None
            (folder / ".complete").touch()
    return folder
