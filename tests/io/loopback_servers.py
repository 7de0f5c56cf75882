"""HTTP servers on loopback: a file server without a listing, and an S3 mock without buckets."""

import threading
from collections import Counter
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer


class _FileHandler(SimpleHTTPRequestHandler):
    def send_head(self):
        if self.server.failure_counts[self.path] > 0:
            self.server.failure_counts[self.path] -= 1
            return self.send_error(503)
        return super().send_head()

    def list_directory(self, path):
        self.send_error(403)

    def log_message(self, *arguments):
        pass


class _EmptyS3Handler(BaseHTTPRequestHandler):
    def send_no_such_bucket(self):
        self.server.requests.append((self.command, self.path))
        body = b"<Error><Code>NoSuchBucket</Code><Message>No such bucket</Message></Error>"
        self.send_response(404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = send_no_such_bucket

    def log_message(self, *arguments):
        pass


@contextmanager
def _run_server(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.failure_counts, server.requests = Counter(), []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def serve_directory(directory):
    """Serve `directory`. The next `server.failure_counts[path]` requests for `path` get 503."""
    return _run_server(partial(_FileHandler, directory=directory))


def serve_empty_s3():
    """Answer NoSuchBucket to each request, and append its method and path to `server.requests`."""
    return _run_server(_EmptyS3Handler)
