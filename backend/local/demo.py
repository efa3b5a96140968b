"""`blind-policy demo`: everything on this machine, with a sample project."""

import secrets
import shlex
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from backend.bootstrap import Services
from backend.environment import Environment
from backend.label_studio import LabelStudioError
from backend.label_studio.client import LabelStudio
from backend.local import simulation
from backend.local.processes import LOOPBACK, Process, free_port
from backend.local.redis_server import own_redis
from backend.local.servers import start_backend, start_label_studio, start_model
from backend.store import UNAVAILABLE
from blind_policy.certification.handing import is_finished
from blind_policy.errors import UserError

_EMAIL = "demo@example.com"
_READY_ANSWERS = 5
_JOURNEY = """The simulated annotators label half of project {0}, and then what these commands ask for:

  blind-policy certify {0}      # wait until `blind-policy report {0}` says that it is certified
  blind-policy handoff {0}
  blind-policy export {0} --final -o final.csv

"""
_LABEL_CONFIG = """<View>
  <Text name="text" value="$text"/>
  <Header value="What is the sentiment of this review?"/>
  <Choices name="sentiment" toName="text" choice="single" showInline="true">
    <Choice value="Positive"/>
    <Choice value="Negative"/>
    <Choice value="Neutral"/>
  </Choices>
</View>"""


class State(msgspec.Struct):
    """What a second run needs in order to resume."""

    password: str
    token: str
    project: int | None = None
    simulated: int | None = None
    format: int = 1


def run_demo(environment: Environment, simulate: bool = False) -> None:
    folder = environment.home / "demo"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(name, _interrupt)
    with suppress(KeyboardInterrupt), ExitStack() as running:
        try:
            running.enter_context(FileLock(folder / "demo.lock", timeout=0))
        except Timeout:
            raise UserError("The demo is already running; stop it with Ctrl-C in its terminal.") from None
        processes = _start(environment, folder, running, simulate)
        while True:
            time.sleep(1)
            for process in processes:
                process.check()
    print("\nStopped. Run the demo again to resume.")


def _interrupt(*_: object) -> None:
    # A second Ctrl-C would break off the stopping and leave servers behind.
    for name in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(name, signal.SIG_IGN)
    raise KeyboardInterrupt


def _start(environment: Environment, folder: Path, running: ExitStack, simulate: bool) -> list[Process]:
    saved = folder / "state.json"
    if not saved.exists():
        saved.write_bytes(msgspec.json.encode(State(secrets.token_hex(6), secrets.token_hex(20))))
    state = msgspec.json.decode(saved.read_bytes(), type=State)
    processes = []

    _step(1, "Starting Redis")
    variables = {"REDIS_URL": running.enter_context(own_redis(folder / "redis"))}

    if environment.get("OPENAI_MODEL"):
        _step(2, f"Using the model {environment.get('OPENAI_MODEL')}")
    else:
        _step(2, "Starting a small local model (set OPENAI_MODEL to use another)")
        process, model = start_model(folder / "model")
        processes.append(running.enter_context(process))
        variables |= model

    _step(3, "Starting Label Studio")
    port = free_port(8080)
    login = (_EMAIL, state.password)
    processes.append(
        running.enter_context(start_label_studio(folder / "label-studio", port, login, state.token))
    )
    variables |= {"LABEL_STUDIO_URL": f"http://{LOOPBACK}:{port}", "LABEL_STUDIO_API_KEY": state.token}

    _step(4, "Starting the backend")
    port = free_port(9090)
    # The small model answers one task at a time, and one process can put a waiting annotator first.
    backend = start_backend(folder / "backend.log", port, variables, "--processes", "1")
    processes.append(running.enter_context(backend))

    _step(5, "Connecting the sample project")
    services = Services(Environment({**environment.variables, **variables}), variables["REDIS_URL"])
    texts = files("backend.local").joinpath("sample_reviews.txt").read_text(encoding="utf-8").splitlines()
    reviews = [{"text": text} for text in texts]
    state.project = _project(services.label_studio, state.project, "Reviews (blind-policy demo)", reviews)
    if simulate:
        state.simulated = _project(
            services.label_studio, state.simulated, simulation.TITLE, simulation.simulated_tasks()
        )
    saved.write_bytes(msgspec.json.encode(state))
    url = f"http://{LOOPBACK}:{port}"
    study = services.connect(state.project, url, {}).study
    if simulate and state.simulated:
        source = simulation.start_simulated_model()
        settings = {"source_url": source, "blind_rate": 0.3, "second_label_rate": 0.25}
        services.connect(state.simulated, url, settings)
        threading.Thread(target=_simulate, args=[services, state.simulated], daemon=True).start()

    _step(6, "Waiting for the model's first answers")
    _await_answers(services, study.uid, folder / "backend.log")

    exports = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    exports.append(f'export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"')
    (folder / "env").write_text("\n".join(exports) + "\n")
    print(
        f"\nLabel here:  {variables['LABEL_STUDIO_URL']}/projects/{state.project}/data?labeling=1\n"
        f"Email:       {_EMAIL}\nPassword:    {state.password}\n\n"
        f"Dashboard:   {url}{f'/projects/{state.simulated}' if simulate else ''}\n"
        f"Admin:       {services.admin_login()[1]}\n\n"
        "About one task in five is blind, and comes without a suggestion. In another terminal:\n\n"
        f"  . {shlex.quote(str(folder / 'env'))}\n"
        f"  blind-policy report {state.project}\n"
        f"  blind-policy set {state.project} display=after_label\n\n"
        f"{_JOURNEY.format(state.simulated) if simulate else ''}Ctrl-C stops everything.",
        flush=True,
    )
    return processes


def _step(number: int, text: str) -> None:
    print(f"[{number}/6] {text} ...", flush=True)


def _simulate(services: Services, project: int) -> None:
    def handed_off() -> bool:
        studies = services.store.studies
        return any(map(is_finished, studies.get(studies.uid_of(project)).rounds))

    # Ctrl-C takes Label Studio away in the middle of a label.
    with suppress(LabelStudioError, *UNAVAILABLE):
        simulation.label(services.label_studio, project, handed_off)


def _project(studio: LabelStudio, known: int | None, title: str, tasks: list[Any]) -> int:
    try:
        project = studio.project(known)[0] if known else None
    except LabelStudioError as error:
        if error.status != 404:
            raise
        project = None
    if project:
        return project.id
    number = studio.sdk.projects.create(title=title, label_config=_LABEL_CONFIG).id or 0
    studio.sdk.projects.import_tasks(number, request=tasks)
    return number


def _await_answers(services: Services, uid: str, log: Path) -> None:
    study = services.store.studies.get(uid)
    keys = [task.key for task in services.label_studio.tasks(study.project).untouched(_READY_ANSWERS)]
    deadline = time.monotonic() + 180
    while time.monotonic() < deadline:
        study, _, tasks = services.store.tasks.read(uid, keys)
        failures = [task.failures[study.version] for task in tasks.values() if study.version in task.failures]
        ready = sum(study.version in task.answers for task in tasks.values())
        if ready + len(failures) == len(keys):
            if failures and not ready:
                raise UserError(
                    f"The model gives no answers ({failures[0].reason}); check the OPENAI_* variables."
                )
            return
        time.sleep(0.5)
    print(f"The model is slow, so the first tasks may open without a suggestion; see {log}.")
