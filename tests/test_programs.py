import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from backend.local import programs
from blind_policy.errors import UserError


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "user_cache_path", lambda *_, **__: tmp_path)


def test_failed_install_shows_the_installers_cause_and_is_tried_again():
    def install(_):
        programs.run_installer(sys.executable, "-c", "raise SystemExit('error:\\n  pyarrow has no build')")

    with pytest.raises(UserError, match=r"^Could not install x: error: pyarrow has no build\.$"):
        programs.cached("x", install)
    assert programs.cached("x", lambda folder: folder.mkdir()).is_dir()


def test_program_is_installed_from_inside_a_running_event_loop(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")

    async def install():
        return programs.conda_program("redis-server")

    # Playwright may have left a loop running in this thread.
    with ThreadPoolExecutor() as other:
        assert other.submit(asyncio.run, install()).result() == str(
            tmp_path / "redis-server/bin/redis-server"
        )
    assert (tmp_path / "redis-server/bin/redis-server").exists()


@pytest.mark.parametrize(
    ("script", "taken"),
    [
        ("echo Redis server v=6.0.16 sha=00000000:0 malloc=jemalloc-5.2.1 bits=64", False),
        ("echo Redis server v=6.2.0 sha=00000000:0", True),
        ("echo Valkey server v=10.0.1 sha=00000000:0", True),
        ("echo No version is set for redis-server; exit 126", False),
    ],
)
def test_redis_on_path_is_taken_only_if_it_is_new_enough(script, taken, tmp_path, monkeypatch):
    (program := tmp_path / "bin/redis-server").parent.mkdir()
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o700)
    monkeypatch.setenv("PATH", str(program.parent))
    ours = programs.cached("redis-server", lambda folder: folder.mkdir()) / "bin/redis-server"
    assert programs.redis_program() == str(program if taken else ours)
