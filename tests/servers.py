"""A server on loopback that answers as a test tells it to, for the replies that the simulator never gives."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import evalkit as ek


def completion(content='{"label": "yes"}', *, finish="stop", usage=None, **message):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": content, **message}}
    return {"choices": [choice], "usage": usage or {"prompt_tokens": 100, "completion_tokens": 10}}


def error(message, code=None, type="invalid_request_error", **more):
    return {"error": {"message": message, "code": code, "type": type, "param": None, **more}}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(raw) if "json" in self.headers.get("Content-Type", "") and raw else None
        request = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body, raw=raw)
        with self.server.lock:
            self.server.requests.append(request)
            request.number = len(self.server.requests)
        answer = self.server.answer(request)
        status, payload, headers = (*answer, {})[:3] if isinstance(answer, tuple) else (200, answer, {})
        if not isinstance(payload, bytes):
            payload = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
        self.send_response(status)
        for name, value in {"Content-Length": str(len(payload)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST = respond

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """`answer(request)` returns a body, or (status, body), or (status, body, headers)."""

    request_queue_size = 256
    ports_used = set()  # noqa: RUF012

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        while self.server_port in self.ports_used:  # evalkit remembers what it learns about an address
            self.server_close()
            super().__init__(("127.0.0.1", 0), _Handler)
        self.ports_used.add(self.server_port)
        self.answer, self.requests, self.lock = answer, [], threading.Lock()
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def model(self, name="stub", **options):
        return ek.OpenAIModel(name, **{"base_url": self.url, **options})

    def handle_error(self, *_):
        pass  # a client that hangs up

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
