"""A loopback server that records what it is sent."""

import threading

from werkzeug import Request, Response
from werkzeug.serving import WSGIRequestHandler, make_server


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class Receiver:
    def __init__(self, answer=lambda request: Response("{}"), record=True):
        self.requests = []

        @Request.application
        def application(request):
            request.get_data()
            self.requests += [request] * record
            return answer(request)

        self._server = make_server("127.0.0.1", 0, application, threaded=True, request_handler=_Quiet)
        self.url = f"http://127.0.0.1:{self._server.port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
