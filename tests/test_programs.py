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
