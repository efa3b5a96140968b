"""What `serve` and `doctor` say of real Redis servers that are old, restricted, forgetful or stuck."""

import re

import pytest
from redis import ResponseError

from backend.local import programs
from backend.local.processes import free_port
from backend.store import fitness
from backend.store.connection import open_redis
from backend.store.failures import why_withheld
from backend.store.fitness import CHECKS, COMMANDS, examine, naming_the_cause
from backend.store.records import Diagnosis
from blind_policy.errors import UserError
from tests.faults.test_doctor import Site
from tests.faults.test_redis_layouts import frozen, layout, run_a_study
from tests.support import ROOT, eventually
from tests.support.stack import Stack, no_label_studio
from tests.support.stand_in_studio import StandInStudio

__all__ = ["layout"]

NEEDED = {command.split()[0] for command in COMMANDS}


def address(port, login=":pw", rest=""):
    return f"redis://{login}@127.0.0.1:{port}{rest}"


def faults(url):
    try:
        return [str(fault) for fault in examine(open_redis(url)).faults]
    except UserError as error:
        return [str(error)]


def user(port, redis, rules):
    redis.execute_command("ACL", "SETUSER", "u", "reset", "on", ">secret", *rules.split())
    return address(port, "u:secret")


def documented_rules():
    return re.search(r"ACL SETUSER \S+ on \S+ (.*)", (ROOT / "docs/operations.md").read_text())[1]


@pytest.fixture(params=["newest", "oldest"])
def release(request, monkeypatch):
    if request.param == "oldest":
        folder = programs._conda_package("redis-server-6.2", "redis-server 6.2.*")
        monkeypatch.setenv("PATH", str(folder / "bin"), prepend=":")
    return request.param


@pytest.fixture
def site(layout):
    port, redis, _ = layout.node()
    studio = layout.enter_context(StandInStudio(0))
    variables = studio.variables | layout.model.variables | {"REDIS_URL": address(port)}
    site = Site(studio, layout.enter_context(Stack(layout.folder, variables)))
    site.connect()
    site.port, site.redis = port, redis
    return site


def test_study_runs_on_just_the_commands_that_are_checked_and_under_options_that_reshape_replies(
    release, layout
):
    port, redis, _ = layout.node()
    assert redis.info()["redis_version"].startswith("6.2.") or release == "newest"
    url = user(port, redis, "~bp:* +info " + " ".join(f"+{command}" for command in NEEDED))
    stack = layout.stack(f"{url}?protocol=3&decode_responses=true&legacy_responses=false")
    run_a_study(stack)
    assert not re.search("Traceback|Redis's user|Redis refused", stack.backend.log.read_text())


def test_every_command_in_the_store_is_checked():
    source = "".join(path.read_text() for path in (ROOT / "backend/store").glob("*.py"))
    used = {
        name.upper() for name in re.findall(r"(?:redis\.call\('|_redis\.|store\.redis\.)([a-zA-Z]+)", source)
    }
    # These three are the client's own names.
    assert used - NEEDED == {"DELETE", "LOCK", "PIPELINE"}


def test_each_missing_permission_is_named(release, layout):
    port, redis, _ = layout.node()
    assert examine(open_redis(user(port, redis, documented_rules()))) == ([], list(CHECKS))
    assert redis.keys() == []
    for command in (*NEEDED, "INFO"):
        (fault,) = faults(user(port, redis, f"~* +@all -{command}"))
        assert re.fullmatch(
            rf"Redis's user may not run {command}(\|\w+)?; add `\+.*` to its ACL rules.", fault
        )
    assert "`+info +rename`" in faults(user(port, redis, "~* +@all -rename -info"))[0]
    as_cluster = user(port, redis, "~* +@all -cluster").replace("redis", "redis+cluster")
    assert "may not run CLUSTER" in faults(as_cluster)[0]
    assert "`~bp:*`" in faults(user(port, redis, "~other:* +@all"))[0]


def test_serve_worker_and_doctor_refuse_a_user_without_info(layout):
    port, redis, _ = layout.node()
    variables = no_label_studio() | {"REDIS_URL": user(port, redis, "~bp:* +@all -@dangerous")}
    stack = Stack(layout.folder, variables, serve=False)
    for words in (["serve", "--port", stack.port], ["worker"], ["doctor", 1]):
        assert stack.cli(*words, ok=False) == "Redis's user may not run INFO; add `+info` to its ACL rules.\n"


@pytest.mark.parametrize("release", ["oldest"], indirect=True)
def test_redis_that_is_too_old_is_named_and_passed_over(release, layout, monkeypatch):
    # conda-forge has nothing before 6.2, so the bar is raised in its place.
    old = programs.redis_program()
    redis = open_redis(address(layout.node()[0]))
    monkeypatch.setattr(fitness, "OLDEST", (7, 0))
    sentence = r"^Redis 6\.2\.\d+ is too old; upgrade it to 7\.0 or later"
    with pytest.raises(UserError, match=sentence), naming_the_cause(redis):
        redis.execute_command("EXPIRETIME", "bp:key")
    assert programs.redis_program() != old
    assert faults(address(layout.node()[0])) == []


def test_wrong_addresses_and_states_are_each_named(release, layout):
    port, redis, _ = layout.node()
    for url, words in {
        address(port, ":wrong"): "rejects the login",
        address(port, ""): "rejects the login",
        address(port, rest="/99"): "no such database",
        address(port, rest="?ssl_cert_reqs=none"): "unknown option",
        address(port).replace("redis", "redis+cluster"): "not a cluster",
        address(port, ":wrong").replace("redis", "redis+cluster"): "rejects the login",
        address(port, rest="/main").replace("redis", "redis+sentinel"): "No Sentinel",
        address(free_port()): "unreachable",
    }.items():
        assert words in faults(url)[0], url
    assert faults(address(port, rest="?protocol=2")) == []
    for name, value, words in (
        ("maxmemory", 1, "out of memory"),
        ("min-replicas-to-write", 1, "fewer replicas"),
    ):
        redis.config_set(name, value)
        assert words in faults(address(port))[0]
        redis.config_set(name, 0)
    redis.replicaof("127.0.0.1", free_port())
    assert "read-only replica" in faults(address(port))[0]


def test_cause_never_quotes_what_was_sent(layout):
    port, redis, _ = layout.node('rename-command HSET ""\n')
    assert faults(address(port))[0].startswith("Redis does not have HSET;")
    for command in (["HSET", "key", "field", "ANSWER"], ["CLIENT", "ANSWER"]):
        with pytest.raises(ResponseError, match="ANSWER") as raised:
            redis.execute_command(*command)
        assert "ANSWER" not in why_withheld(raised.value)


def test_doctor_and_serve_name_what_a_power_cut_would_lose(site):
    assert site.routine("redis_sync") == "ok"
    for name, value in (
        ("no-appendfsync-on-rewrite", "yes"),
        ("appendfsync", "everysec"),
        ("appendfsync", "no"),
    ):
        site.redis.config_set(name, value)
        assert f"`{name} {value}`" in site.routine("redis_sync")
    site.stack.kill()
    site.stack.start_backend()
    assert "set `appendfsync always`" in site.stack.backend.log.read_text()

    unseen = examine(open_redis(user(site.port, site.redis, "~* +@all -config")))
    assert unseen == ([], [check for check in CHECKS if check != "redis_sync"])


def test_frozen_replica_is_named(site, layout):
    *_, replica = layout.node(f"replicaof 127.0.0.1 {site.port}\n")
    eventually(lambda: site.redis.info("replication").get("slave0", {}).get("state") == "online")
    with frozen(replica):
        assert site.routine("redis_writes") == "Redis has replicas, but none confirms its writes."
        assert site.stack.store.records.get(site.uid, Diagnosis).findings[0].check == "redis_writes"
        assert "none confirms its writes; restart" in site.stack.cli("set", 1, "blind_rate=0.5", ok=False)
    eventually(lambda: examine(site.stack.store.redis).faults == [])
