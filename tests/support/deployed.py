"""What teams put around Label Studio: PostgreSQL, nginx and an S3 server, each on loopback."""

import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from backend.local.processes import LOOPBACK, Process, answers, free_port
from backend.local.programs import conda_program

# PostgreSQL and nginx will not serve as root. In a user namespace root has another name, and keeps its files.
_NOT_ROOT = ["unshare", "--map-user=65534", "--map-group=65534"] * (os.geteuid() == 0)


def _free_ports(count):
    with ExitStack() as held:
        return [
            held.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)
        ]


@contextmanager
def postgresql(folder):
    """Gives the variables with which Label Studio uses it."""
    programs, port = Path(conda_program("initdb", "postgresql")).resolve().parent, free_port()
    options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
    subprocess.run([*_NOT_ROOT, programs / "initdb", *options, folder], check=True, stdout=subprocess.DEVNULL)
    command = [*_NOT_ROOT, programs / "postgres", "-D", folder, "-h", LOOPBACK, "-p", str(port), "-k", ""]
    ready = [programs / "pg_isready", "--quiet", "-h", LOOPBACK, "-p", str(port), "-U", "postgres"]
    process = Process("PostgreSQL", command, folder / "server.log")
    process.wait_until(lambda: subprocess.run(ready).returncode == 0)
    try:
        yield {"DJANGO_DB": "default", "POSTGRE_HOST": LOOPBACK, "POSTGRE_PORT": str(port)}
    finally:
        # On SIGTERM it waits for its clients.
        process.stop(signal.SIGQUIT)


class ObjectStore:
    """SeaweedFS. Its S3 side answers only to signed requests, and tests use its file side."""

    KEY, SECRET = "label-studio", "test-secret"

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        identity = {"name": "studio", "actions": ["Admin", "Read", "Write", "List"]}
        identity["credentials"] = [{"accessKey": self.KEY, "secretKey": self.SECRET}]
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        names = [
            f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        ]
        ports = dict(zip(names, _free_ports(len(names)), strict=True))
        options = ports | {"ip": LOOPBACK, "dir": folder, "s3": "true", "s3.config": folder / "s3.json"}
        options |= {"s3.port.iceberg": 0, "master.volumeSizeLimitMB": 64, "volume.max": 100}
        options |= {"volume.minFreeSpace": 0}
        command = [conda_program("weed", "seaweedfs"), "server", *(f"-{k}={v}" for k, v in options.items())]
        self.url, files = (f"http://{LOOPBACK}:{ports[name]}" for name in ("s3.port", "filer.port"))
        self._files = httpx.Client(base_url=f"{files}/buckets/", timeout=60)
        self.process = Process("SeaweedFS", command, folder / "server.log", cwd=folder)

    def __enter__(self):
        self.process.wait_until(answers(f"{self.url}/status"))
        return self

    def __exit__(self, *_):
        self.process.stop(signal.SIGKILL)

    def put(self, path, content):
        """The first folder of `path` is the bucket, which is made if need be."""
        self._files.put(path, content=content).raise_for_status()

    def read_all(self, folder):
        listed = self._files.get(f"{folder}/?limit=100000", headers={"Accept": "application/json"})
        entries = listed.json()["Entries"] or () if listed.is_success else ()
        return [self._files.get(e["FullPath"].removeprefix("/buckets/")).content for e in entries]

    @property
    def storage(self):
        """The fields that a source or a target storage needs."""
        keys = {"aws_access_key_id": self.KEY, "aws_secret_access_key": self.SECRET}
        return keys | {"s3_endpoint": self.url, "region_name": "us-east-1"}

    def for_uploads(self, bucket):
        """The variables with which Label Studio keeps uploads and exports here."""
        self.put(f"{bucket}/.keep", b"")
        values = {"ACCESS_KEY_ID": self.KEY, "SECRET_ACCESS_KEY": self.SECRET, "BUCKET_NAME": bucket}
        values |= {"ENDPOINT_URL": self.url, "REGION_NAME": "us-east-1", "S3_SIGNATURE_VERSION": "s3v4"}
        return {"STORAGE_TYPE": "s3"} | {f"STORAGE_AWS_{name}": value for name, value in values.items()}


_NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    log_format timed '$status $request_time $request_method $uri';
    access_log access.log timed;
    client_max_body_size 250m;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path unused; uwsgi_temp_path unused; scgi_temp_path unused;
    server { listen %s:%d; %s }
}
"""


def nginx(folder, port, locations):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "nginx.conf").write_text(
        _NGINX % (LOOPBACK, port, f"location = /up {{ return 200; }} {locations}")
    )
    command = [*_NOT_ROOT, conda_program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    return Process("nginx", command, folder / "server.log").wait_until(
        answers(f"http://{LOOPBACK}:{port}/up")
    )


def label_studio_at(path, upstream, seconds):
    """Locations that do what Label Studio's own nginx does: end slow requests, and fetch stored files."""
    return f"""
    location {path}/ {{
        proxy_pass {upstream}/; proxy_set_header Host $http_host; proxy_read_timeout {seconds * 1000:.0f}ms;
    }}
    location ~ ^/file_download/(https?)/([^/]+)/(.*) {{
        internal; proxy_set_header Authorization ""; proxy_set_header Cookie "";
        proxy_pass $1://$2/$3$is_args$args;
    }}
    """
