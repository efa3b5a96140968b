"""The Compose file and the image's steps, as far as they go without an engine."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest

from backend.environment import Environment
from backend.local.processes import Process, answers
from backend.local.programs import LABEL_STUDIO_RELEASE, conda_program
from tests.faults.test_redis_layouts import run_a_study
from tests.support import ROOT, eventually
from tests.support.stack import Stack, no_label_studio

MANUAL = (ROOT / "docs/operations.md").read_text()


def composed(line, **exported):
    """The services that a line of the manual starts, in a shell that has run the README's `export`."""
    export = re.search(r"(?m)^export LABEL_STUDIO_URL.*", (ROOT / "README.md").read_text())[0]
    script = [export, *(f"export {name}={value}" for name, value in exported.items())]
    program = shlex.quote(conda_program("docker-compose"))
    script.append(line.replace("docker compose", program).partition(" up ")[0] + " config --format json")
    environment = {"PATH": os.environ["PATH"]}
    printed = subprocess.check_output("\n".join(script), shell=True, cwd=ROOT, env=environment)
    return json.loads(printed)["services"]


def up(profile):
    (line,) = (
        one
        for one in re.findall(r"(?m)^.*docker compose .* up .*", MANUAL)
        if ("--profile" in one) == profile
    )
    return line


def test_readmes_addresses_lead_out_of_the_container():
    services = composed(up(profile=False), OPENAI_BASE_URL="http://127.0.0.1:11434/v1")
    assert set(services) == {"backend", "worker", "redis"}
    for service in (services["backend"], services["worker"]):
        inside = Environment(service["environment"])
        assert service["extra_hosts"] == ["host.docker.internal=host-gateway"]
        assert inside.get("LABEL_STUDIO_URL") == "http://host.docker.internal:8080"
        assert inside.get("OPENAI_BASE_URL") == "http://host.docker.internal:11434/v1"
        assert inside.get("LABEL_STUDIO_PUBLIC_URL") == "http://localhost:8080"
    (port,) = services["backend"]["ports"]
    for text in (MANUAL, (ROOT / "README.md").read_text()):
        assert f"blind-policy connect 8 --url http://localhost:{port['published']}" in text


def test_label_studio_of_the_profile_and_the_backend_find_each_other():
    services = composed(up(profile=True))
    assert all(services[name]["healthcheck"] for name in ("backend", "worker", "redis", "label-studio"))
    assert services["label-studio"]["image"].endswith(LABEL_STUDIO_RELEASE)
    inside = Environment(services["backend"]["environment"])
    aliases = {name: services[name]["networks"]["default"]["aliases"] for name in ("backend", "label-studio")}
    assert [urlsplit(inside.get("LABEL_STUDIO_URL")).hostname] == aliases["label-studio"]
    assert inside.get("LABEL_STUDIO_PUBLIC_URL") == "http://localhost:8080"
    assert f"--url http://{aliases['backend'][0]}:9090" in MANUAL


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("http://LOCALHOST", "http://outside"),
        ("https://u:localhost@[::1]:8443/localhost", "https://u:localhost@outside:8443/localhost"),
        ("http://localhost.example.test/", "http://localhost.example.test/"),
        ("https://studio.test/@localhost", "https://studio.test/@localhost"),
    ],
)
def test_only_a_loopback_host_is_replaced(given, meant):
    variables = {"LABEL_STUDIO_URL": given}
    assert Environment(variables).get("LABEL_STUDIO_URL") == given
    assert Environment(variables | {"BLIND_POLICY_LOCALHOST": "outside"}).get("LABEL_STUDIO_URL") == meant


def build(root):
    """Carries the Dockerfile out under `root`, with an empty environment for the base image."""
    first, *rules = (ROOT / "docker/Dockerfile.dockerignore").read_text().split()
    context = {rule[1:] for rule in rules if rule.startswith("!")}
    ignored = shutil.ignore_patterns(*(rule.removeprefix("**/") for rule in rules if rule[0] != "!"))
    assert first == "*"
    subprocess.run([sys.executable, "-m", "venv", root / "usr"], check=True)
    # A test may not add a user to the machine.
    tools = 'useradd() { echo "$@" > "$USERS"; }; '
    variables = os.environ | {"PATH": f"{root}/usr/bin:{os.defpath}", "USERS": str(root / "users")}
    image, folder = {}, root
    text = (ROOT / "docker/Dockerfile").read_text().replace("\\\n", "")
    for step, rest in re.findall(r"(?m)^([A-Z]+) (.*)", text):
        if step == "WORKDIR":
            (folder := root / rest.lstrip("/")).mkdir(parents=True)
        elif step == "COPY":
            *names, target = rest.split()
            assert context >= set(names)
            for name in names:
                if (ROOT / name).is_dir():
                    shutil.copytree(ROOT / name, folder / target, ignore=ignored)
                else:
                    shutil.copy(ROOT / name, folder / target)
        elif step == "RUN":
            subprocess.run(tools + rest, shell=True, cwd=folder, env=variables, check=True)
        else:
            image[step] = rest
    return image, folder


def test_image_serves_a_study_from_only_the_files_that_it_copies(tmp_path, model):
    image, folder = build(root := tmp_path / "image")
    assert f"--uid {image['USER']} " in (root / "users").read_text()
    shutil.rmtree(root / "src")
    services = composed(up(profile=False))
    assert services["backend"]["command"] == [*json.loads(image["CMD"]), "--no-worker"]

    with Stack(tmp_path, model.variables | no_label_studio(), serve=False) as stack:
        variables = stack.variables | {"PATH": str(root / "usr/bin"), "PYTHONPATH": ""}

        def here(command):
            """On a free port of loopback alone."""
            port = str(stack.port)
            return [word.replace("0.0.0.0", "127.0.0.1").replace(image["EXPOSE"], port) for word in command]

        def start(name, *more):
            command = here([*json.loads(image["ENTRYPOINT"]), *services[name]["command"], *more])
            return Process(name, command, tmp_path / f"{name}.log", variables, folder)

        def healthy(command):
            return subprocess.run(here(command), env=variables, capture_output=True).returncode == 0

        own_check = json.loads(image["HEALTHCHECK"].partition(" CMD ")[2])
        assert not healthy(own_check)
        with start("backend", "--port", image["EXPOSE"]) as backend, start("worker"):
            backend.wait_until(answers(f"{stack.url}/health"))
            checks = [services[name]["healthcheck"]["test"][1:] for name in ("backend", "worker")]
            eventually(lambda: all(map(healthy, [own_check, *checks])))
            backend.wait_until(stack.store.jobs.worker_runs)
            run_a_study(stack)
            assert "<form" in httpx.get(stack.url, follow_redirects=True, timeout=60).text
