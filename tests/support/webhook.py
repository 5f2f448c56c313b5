"""A server to send messages to."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "s3cret-hook"


@contextmanager
def webhook():
    """A webhook that keeps what it accepts. It refuses `failures` requests first, and answers only while `awake`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.asked += 1
            server.awake.wait()
            if accepted := server.asked > server.failures and message.get("topic") != "refused":
                server.messages.append(message)
            self.send_response(200 if accepted else 503)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.messages, server.asked, server.failures, server.awake = [], 0, 0, threading.Event()
    server.url = f"json://127.0.0.1:{server.server_port}/{SECRET}"
    server.titles = lambda: [message["title"].removeprefix("Nightmill: ") for message in server.messages]
    server.awake.set()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.awake.set()
    server.shutdown()
    server.server_close()
