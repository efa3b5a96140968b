"""What annotators wait on, while the backend is busy. The stand-in model takes 500 ms."""

import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.measure import Client, header, ms, p99, row, whole_process
from benchmarks.studies import large_study, payload
from tests.support import CONFIG
from tests.support.model_server import ModelServer
from tests.support.stack import BIN, Stack, no_label_studio
from tests.support.wire import annotation, task

ROUTES = ("/health", "/setup", "/predict", "/webhook")


def one_task(client, study, number):
    """The four requests that Label Studio makes for one label, each on a new connection, as it does."""
    one, project = payload(number), {"id": study.number, "created_at": "2027-01-02T17:09:23.957209Z"}
    event = {
        "action": "ANNOTATION_CREATED",
        "project": project,
        "task": one,
        "annotation": annotation(one, "Positive"),
    }
    times = []
    for route, body in zip(ROUTES, (None, {"schema": CONFIG}, {"tasks": [one]}, event), strict=True):
        client.connection.close()
        times.append(client.request(route, body)[0])
    return times


def _model(pipe):
    with ModelServer(delay=0.5) as model:
        pipe.send(model.variables)
        pipe.recv()


def run(folder, options):
    # The model and the batch have processes of their own, so that the timing client does not wait on them.
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=_model, args=[theirs], daemon=True).start()
    with Stack(folder, ours.recv() | no_label_studio()) as stack:
        study = large_study(stack, 20_000, prepare_ahead=0)

        def client():
            return Client(stack.port, study.uid, stack.services.ml_login(), **study.secret)

        def show(name, times):
            row(
                name,
                f"{len(times):,}",
                *(f"{ms(p99(own))} ({ms(max(own))})" for own in zip(*times, strict=True)),
            )

        def annotator(number):
            own, times = client(), []
            for n in range(30):
                time.sleep(1 if n else number / 50)
                times.append(one_task(own, study, number * 30 + n))
            return times

        header("p99 (slowest)", "Labels", *(f"`{route}`" for route in ROUTES))
        with ThreadPoolExecutor(50) as pool:
            show(
                "50 annotators, a label a second each",
                [t for own in pool.map(annotator, range(50)) for t in own],
            )
        body = {"tasks": [task() for _ in range(10_000)]}
        batch = multiprocessing.Process(target=lambda: client().request("/predict", body))
        batch.start()
        own, times = client(), []
        while batch.is_alive():
            times.append(one_task(own, study, 2000 + len(times)))
            time.sleep(0.05)
        assert batch.exitcode == 0
        show("during a batch of 10,000 cold tasks", times)
    ours.send(None)
    seconds, _ = min(whole_process(BIN / "blind-policy", "--help") for _ in range(5))
    print(f"\n`blind-policy --help`: {seconds:.3f} s")
