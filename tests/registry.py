"""A small HTTP server for tests, and a Schema Registry built on it."""

import io
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro


@contextmanager
def serving(answer):
    """Serve `answer(request, body) -> (status, JSON value, headers)` on loopback; yield the URL.

    An answer of None drops the connection.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            if reply is not None:
                status, value, headers = reply
                self.send_response(status)
                for name, text in headers.items():
                    self.send_header(name, text)
                self.end_headers()
                self.wfile.write(json.dumps(value).encode())

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class MockRegistry:
    """Pass it to `serving`. While `outage` is set, that is its answer to everything."""

    def __init__(self):
        self.entries, self.requests, self.outage = {}, [], None

    def register(self, schema_id, schema, **more):
        self.entries[f"/schemas/ids/{schema_id}"] = {"schema": json.dumps(schema), **more}

    def __call__(self, request, body):
        self.requests.append(request)
        if self.outage:
            return self.outage
        for path in (request.path, request.path.partition("?")[0]):
            if path in self.entries:
                return 200, self.entries[path], {}
        if not re.match(r"/schemas/ids/\d{1,9}\b|/subjects/", request.path):
            return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}, {}
        return 404, {"error_code": 40402 if "/versions/" in request.path else 40403}, {}


def framed(schema_id, schema, value):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, value)
    return b"\0" + schema_id.to_bytes(4) + body.getvalue()


def avro_record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}
