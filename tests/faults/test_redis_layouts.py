"""A real three-node cluster, a real Sentinel failover, and TLS."""

import signal
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from redis import Redis

from backend.local.processes import Process, free_port
from backend.local.programs import conda_program, redis_program
from backend.local.redis_server import start_redis
from backend.store.backup import restore_backup, write_backup
from backend.store.connection import open_redis
from backend.store.fitness import CHECKS, examine
from tests.support import eventually
from tests.support.stack import Stack, no_label_studio
from tests.support.wire import WireStudy, task


class Layout(ExitStack):
    def __init__(self, folder, model):
        super().__init__()
        self.folder, self.model = folder, model

    def node(self, more=""):
        port = free_port()
        url, process = start_redis(
            self.folder / str(port), port, "pw", f"masterauth pw\nrepl-diskless-sync-delay 0\n{more}"
        )
        self.callback(process.stop, signal.SIGKILL)
        return port, Redis.from_url(url), process

    def stack(self, url):
        return self.enter_context(
            Stack(self.folder, self.model.variables | no_label_studio() | {"REDIS_URL": url})
        )


@pytest.fixture
def layout(tmp_path, model):
    with Layout(tmp_path, model) as layout:
        yield layout


def run_a_study(stack):
    study = WireStudy(stack.services, stack.url, [task() for _ in range(40)])
    blind, shown = study.arms()
    assert not any(study.predict(*blind)) and all(study.predict(*shown[:10]))
    for one in blind[:10]:
        study.submit(one, "Positive")
    eventually(lambda: study.report()["blind"]["agree"] == 10)
    return study


def test_cluster(layout, tmp_path):
    buses = [free_port() for _ in range(3)]
    nodes = [layout.node(f"cluster-enabled yes\ncluster-port {bus}\n") for bus in buses]
    for number, (_, redis, _) in enumerate(nodes):
        redis.execute_command("CLUSTER", "ADDSLOTSRANGE", number * 5462, min(number * 5462 + 5461, 16383))
        redis.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[0][0], buses[0])
    eventually(lambda: all(redis.cluster("info")["cluster_state"] == "ok" for _, redis, _ in nodes))
    stack = layout.stack(f"redis+cluster://:pw@127.0.0.1:{nodes[0][0]}")
    assert examine(stack.store.redis) == ([], list(CHECKS))
    for _, redis, _ in nodes:
        redis.config_set("appendfsync", "no")
        assert [fault.check for fault in examine(stack.store.redis).faults] == ["redis_sync"]
        redis.config_set("appendfsync", "always")
    assert "redis+cluster://" in str(examine(nodes[0][1]).faults + examine(nodes[1][1]).faults)
    studies = []
    while not all(redis.keys("bp:*:tasks") for _, redis, _ in nodes):
        assert len(studies) < 40
        studies.append(run_a_study(stack))

    with (tmp_path / "backup").open("wb") as file:
        write_backup(stack.store, studies[0].uid, file)
    stack.store.studies.discard(studies[0].uid)
    restore_backup(stack.store, tmp_path / "backup")
    assert studies[0].report()["blind"]["agree"] == 10
    blind = [study.arms()[0] for study in studies]
    nodes[0][2].stop(signal.SIGKILL)
    assert not any(any(study.predict(*tasks)) for study, tasks in zip(studies, blind, strict=True))


@contextmanager
def frozen(process):
    process.send(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send(signal.SIGCONT)


def test_sentinel_failover_loses_no_exposure(layout, tmp_path):
    port, master, master_process = layout.node()
    _, replica, replica_process = layout.node(f"replicaof 127.0.0.1 {port}\n")
    eventually(lambda: master.info("replication").get("slave0", {}).get("state") == "online")
    watcher = free_port()
    (tmp_path / "sentinel.conf").write_text(
        f"bind 127.0.0.1\nport {watcher}\nrequirepass spw\nsentinel monitor main 127.0.0.1 {port} 1\n"
        "sentinel auth-pass main pw\nsentinel down-after-milliseconds main 500\nsentinel "
        "failover-timeout main 3000\n"
    )
    command = [redis_program(), tmp_path / "sentinel.conf", "--sentinel"]
    sentinel = layout.enter_context(Process("Sentinel", command, tmp_path / "sentinel.log"))
    sentinel.wait_until(lambda: "+slave" in sentinel.log.read_text())
    addresses = f"127.0.0.1:{free_port()},127.0.0.1:{watcher}"
    study = run_a_study(layout.stack(f"redis+sentinel://:pw@{addresses}/main?sentinel_password=spw"))
    blind, shown = study.arms()
    eventually(
        lambda: all(record.answers for record in study.records().values() if record.blind_from is not None)
    )

    with frozen(replica_process):
        assert study.predict(shown[0]) == study.predict(shown[0]) == [[]]
        assert "none confirms its writes, so every suggestion" in (tmp_path / "backend.log").read_text()
        body = {"project": study.uid, "label_config": study.config, "tasks": shown[:1]}
        assert "none confirms its writes" in study.http.post("/predict", json=body).json()["error"]
    eventually(lambda: all(study.predict(*shown[10:15])))
    master_process.stop(signal.SIGKILL)
    assert study.predict(shown[15]) == [[]]
    eventually(lambda: all(study.predict(shown[15])), 60)

    assert replica.info("replication")["role"] == "master"
    assert study.arms() == (blind, shown)
    assert {number for number, record in study.records().items() if record.exposures} == {
        t["id"] for t in shown[:16]
    }
    study.submit(blind[10], "Positive")
    eventually(lambda: study.report()["blind"]["agree"] == 11)


def test_tls_with_a_password(layout, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "cert.pem", free_port()
    request = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=127.0.0.1",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run(
        [conda_program("openssl"), *request, "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    layout.node(f"tls-port {port}\ntls-cert-file {certificate}\ntls-key-file {key}\ntls-auth-clients no\n")
    assert "not trusted" in str(examine(open_redis(f"rediss://:pw@127.0.0.1:{port}")).faults[0])
    stack = layout.stack(f"rediss://:pw@127.0.0.1:{port}/0?ssl_ca_certs={certificate}")
    assert run_a_study(stack).report()["tasks"] == 40
