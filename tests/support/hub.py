"""A stand-in for the Hugging Face hub, on loopback."""

import hashlib
import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}  # {repository: {file name: bytes}}
        self.listed_sizes = {}  # {file name: bytes}, where the listing is to give another size than the true one
        self.refused = set()  # file names that answer 403
        self.awake = threading.Event()  # a download hangs until it is set
        self.awake.set()
        self.requests = []
        self.downloads = []
        self.starts = []  # the byte at which each download began
        self.hangs_at = 0  # the byte at which it hangs
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(self.path.split("?")[0])
        self.server.requests.append(path)
        listing = re.fullmatch(r"/api/models/([^/]+/[^/]+)", path)
        file = re.fullmatch(r"/([^/]+/[^/]+)/resolve/[^/]+/(.+)", path)
        files = self.server.repositories.get((listing or file or [None, None])[1])
        if files is None or (file and file[2] not in files):
            return self._reply(404, b"{}")
        if listing:
            sizes = {name: self.server.listed_sizes.get(name, len(files[name])) for name in files}
            body = {"id": listing[1], "siblings": [{"rfilename": name, "size": size} for name, size in sizes.items()]}
            return self._reply(200, json.dumps(body).encode())
        if file[2] in self.server.refused:
            return self._reply(403, b"{}")
        if self.command == "HEAD":
            return self._reply(200, files[file[2]])
        return self._send_file(file[2], files[file[2]])

    def _send_file(self, name, body):
        start = int(re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", "bytes=0-"))[1])
        self.server.downloads.append(name)
        self.server.starts.append(start)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body) - start))
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.end_headers()
        with suppress(ConnectionError):  # the client was stopped
            self.wfile.write(body[start : self.server.hangs_at])
            self.server.awake.wait()
            self.wfile.write(body[max(start, self.server.hangs_at) :])

    do_HEAD = do_GET

    def _reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", "c" * 40)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
