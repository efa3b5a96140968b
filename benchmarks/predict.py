"""`/predict` against a stand-in model that takes 500 ms."""

import json
import random
import socket
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from statistics import median

from benchmarks.measure import Client, baseline, header, ms, p99, row
from benchmarks.studies import large_study, payload
from tests.support import CONFIG, eventually
from tests.support.model_server import ModelServer
from tests.support.stack import Stack
from tests.support.wire import key, task


def _hammer(port, uid, login, numbers, started):
    """On a bare socket, since eight of Python's HTTP clients would take a fifth of the machine."""
    headers = "".join(f"{name}: {value}\r\n" for name, value in Client(port, uid, login).headers.items())
    head = f"POST /predict HTTP/1.1\r\nHost: 127.0.0.1\r\n{headers}Content-Length: %d\r\n\r\n".encode()
    bodies = [json.dumps({"project": uid, "label_config": CONFIG, "tasks": [payload(n)]}) for n in numbers]
    time.sleep(started - time.perf_counter())
    done = 0
    with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile("rb") as replies:
        while done < len(bodies) and time.perf_counter() < started + 3:
            connection.sendall(head % len(bodies[done]) + bodies[done].encode())
            length = next(int(line[15:]) for line in replies if line.startswith(b"Content-Length:"))
            next(line for line in replies if line == b"\r\n")
            assert b'"choices"' in replies.read(length)
            done += 1
    return done, time.perf_counter()


def throughput(client, numbers):
    """The clients start together, once each has built its requests."""
    started = time.perf_counter() + 2
    with ProcessPoolExecutor(8) as pool:
        login = client.port, client.uid, client.login
        futures = [pool.submit(_hammer, *login, numbers[n::8], started) for n in range(8)]
        done, ends = zip(*(future.result() for future in futures), strict=True)
    return sum(done) / (max(ends) - started)


def repeated_throughput(stack, study, client, numbers):
    """The median of five runs, each on tasks that have no exposure yet."""
    rates = []
    for _ in range(5):
        stack.store.tasks.update(
            study.uid, (key(payload(n)) for n in numbers), lambda _, record: record.exposures.clear()
        )
        # Writing so many records at once makes Redis rewrite its file, on one of the two cores.
        eventually(lambda: not stack.store.redis.info("persistence")["aof_rewrite_in_progress"], 300)
        rates.append(throughput(client, numbers))
    return f"{median(rates):,.0f} ({min(rates):,.0f} to {max(rates):,.0f})"


def cold(client, runs):
    client.connection.close()
    return f"{median(client.predict([task() for _ in range(100)]) for _ in range(runs)):.3f} s"


def run(folder, options):
    with ExitStack() as running:
        model = running.enter_context(ModelServer(delay=0.5))
        stack = running.enter_context(Stack(folder, model.variables))
        header(
            "Backend",
            "Next task, median (p99)",
            "Random task",
            "Task of a round",
            "100 cold tasks",
            "Requests a second, 8 clients",
        )
        for name, count in (("in_request", 10), ("constant", 500)):
            client = baseline(running, folder, name, model.variables)
            times = [client.predict([payload(n)]) for n in range(count)]
            row(
                name,
                f"{ms(median(times))} ({ms(p99(times))})",
                "",
                "",
                cold(client, 1),
                f"{throughput(client, range(40_000)):,.1f}",
            )
        constant = client
        for size in options.sizes:
            study = large_study(stack, size, display="before_label", prepare_ahead=0)
            client = Client(stack.port, study.uid, stack.services.ml_login())
            constant.connection.close()
            # Each task is asked for once, so the time includes syncing its exposure to disk.
            rest = random.Random(0).sample(range(200, size), min(size - 200, 20_000))
            times, beside = [], []
            # In turns, since the machine's speed drifts by more than the two differ.
            for start in range(0, 200, 20):
                beside += [constant.predict([payload(n)]) for n in range(20)]
                times += [client.predict([payload(n)]) for n in range(start, start + 20)]
            at_random = median(client.predict([payload(n)]) for n in rest[:100])
            queue = [*map(payload, rest[100:200])]
            stack.store.tasks.update(
                study.uid, map(key, queue), lambda _, record: setattr(record, "reserved", True)
            )
            queued = median(client.predict([one], suggested=False) for one in queue)
            rate = repeated_throughput(stack, study, client, rest[200:])
            row(
                f"blind-policy, {size:,} tasks",
                f"{ms(median(times))} ({ms(p99(times))}), {median(times) / median(beside):.1f}x constant",
                ms(at_random),
                ms(queued),
                cold(client, 3),
                rate,
            )
            stack.store.studies.discard(study.uid)
