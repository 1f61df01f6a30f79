"""A proxy on loopback before an S3 server, which spoils the requests that it is told to."""

import contextlib
import http.client
import threading
import time
from collections import Counter, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ERROR = "S3 answers 503"
LOST_REPLY = "S3 stores a write and answers 500"
TIME_OUT = "S3 hangs and breaks off"
LATE_WRITE = "S3 breaks off and stores the write later"
FAULTS = (ERROR, LOST_REPLY, TIME_OUT, LATE_WRITE)

# Shorter than the clients' own time-outs, which would make each such fault cost half a minute.
_HANG_S = 1.0
_HOP_BY_HOP = ("connection", "expect", "transfer-encoding", "content-length")


class FaultyS3(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target_port, self.port = target_port, self.server_address[1]
        self.coming = deque()  # a fault, and whether it waits for a commit to Delta's log
        self.struck = Counter()
        self.commits = 0  # to `signals`
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A killed collector leaves its requests half made."""

    def fault_for(self, method, path):
        with self._lock:
            self.commits += method == "PUT" and "signals/_delta_log" in path
            if not self.coming:
                return None
            fault, at_commit = self.coming[0]
            if method != "PUT" and (at_commit or fault in (LOST_REPLY, LATE_WRITE)):
                return None
            if at_commit and "_delta_log" not in path:
                return None
            self.coming.popleft()
            self.struck[fault] += 1
            return fault


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _handle(self):
        size = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(size)) < size:
            raise ConnectionError
        fault = self.server.fault_for(self.command, self.path)
        if fault == ERROR:
            self._refuse(503, "SlowDown")
        elif fault == LOST_REPLY:
            self._forward(body)
            self._refuse(500, "InternalError")
        elif fault == TIME_OUT:
            time.sleep(_HANG_S)
            self.close_connection = True
        elif fault == LATE_WRITE:
            threading.Timer(_HANG_S, self._forward, [body]).start()
            self.close_connection = True
        else:
            self._reply(*self._forward(body))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _handle

    def _forward(self, body):
        headers = {k: v for k, v in self.headers.items() if k.lower() not in _HOP_BY_HOP}
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.server.target_port)
        ) as s3:
            s3.request(self.command, self.path, body, headers)
            reply = s3.getresponse()
            return reply.status, reply.headers, reply.read()

    def _refuse(self, status, code):
        self._reply(status, {}, f"<Error><Code>{code}</Code></Error>".encode())

    def _reply(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers.items():
            if name.lower() not in _HOP_BY_HOP:
                self.send_header(name, value)
        head = self.command == "HEAD"
        self.send_header("Content-Length", headers.get("Content-Length", 0) if head else len(body))
        self.end_headers()
        self.wfile.write(b"" if head else body)
