"""A stand-in for an OpenAI-compatible server, for faults and timing."""

import json
import threading
import time
from contextlib import suppress
from copy import deepcopy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from math import log


def completion(content, finish_reason="stop", **message):
    content = content if isinstance(content, str | None) else json.dumps(content)
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"content": content, **message}}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 20}}


def token(text, chance=1.0, **others):
    listed = [{"token": t, "logprob": log(max(p, 1e-300))} for t, p in {text: chance, **others}.items()]
    return {**listed[0], "top_logprobs": listed}


def _rival(schema, value):
    if isinstance(value, list) and "enum" in schema.get("items", {}):
        return [] if value else schema["items"]["enum"][:1]
    listed = (other for part in (schema, *schema.get("anyOf", ())) for other in part.get("enum", ()))
    return next((other for other in listed if other != value), [0] if isinstance(value, list) else "~")


def _logprobs(request, content):
    """They give the first field's value the probability that the reply states as its confidence."""
    with suppress(ValueError, KeyError, TypeError, StopIteration):
        reply, fields = json.loads(content), request["response_format"]["json_schema"]["schema"]["properties"]
        field, chance = next(iter(fields)), reply["confidence"]
        before, key, after = content.partition(f'"{field}": ')
        value, rival = json.dumps(reply[field]), json.dumps(_rival(fields[field], reply[field]))
        if 0 <= chance <= 1:
            # A number ends only with the comma after it.
            chosen = token(f"{value},", chance, **{f"{rival},": 1 - chance})
            return {"content": [token(before + key), chosen, token(after[len(value) + 1 :])]}
    return None


def example_of(schema):
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {name: example_of(part) for name, part in schema["properties"].items()}
    return (
        [example_of(schema["items"])]
        if schema["type"] == "array"
        else "Lyon"
        if schema["type"] == "string"
        else 1
    )


def first_choice(request):
    """Picks the first choice of every control, with a rationale that is easy to search for."""
    reply = example_of(request["response_format"]["json_schema"]["schema"])
    return completion({**reply, "rationale": f"RATIONALE for {text_of(request)}", "confidence": 0.8765})


def text_of(request):
    content = request["messages"][-1]["content"]
    return (content if isinstance(content, str) else content[0]["text"]).removeprefix("text: ")


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class ModelServer:
    def __init__(self, delay=0.0):
        self.reset(delay)
        model = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self):
                # Tests kill the client at any moment, even halfway through a request.
                with suppress(OSError, json.JSONDecodeError):
                    super().handle()

            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                model.requests.append(request)
                model.released.wait(60)
                time.sleep(model.delay)
                status, body = model.behaviour(request)
                body = model.as_asked(request, body)
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.send_header("retry-after-ms", "1")
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = _Server(("127.0.0.1", 0), Handler)
        self.variables = {
            "OPENAI_BASE_URL": f"http://127.0.0.1:{self._server.server_port}/v1",
            "OPENAI_MODEL": "stand-in",
            "OPENAI_API_KEY": "stand-in-key",
        }
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def reset(self, delay=0.0):
        if hasattr(self, "released"):
            self.released.set()
        self.delay = delay
        self.behaviour = first_choice
        self.gives_logprobs, self.stops = True, False
        self.requests = []
        self.released = threading.Event()
        self.released.set()

    def as_asked(self, request, body):
        if not (isinstance(body, dict) and body.get("choices") and "message" in body["choices"][0]):
            return body
        choice = (body := deepcopy(body))["choices"][0]
        content = choice["message"].get("content")
        if self.gives_logprobs and request.get("logprobs"):
            choice.setdefault("logprobs", _logprobs(request, content))
        if self.stops and content and request.get("stop"):
            choice["message"]["content"] = content.partition(request["stop"][0])[0]
        return body

    @property
    def texts(self):
        return [text_of(request) for request in self.requests]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()
