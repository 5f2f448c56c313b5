"""As much of SMTP as it takes to receive a message."""

import email
import threading
import time
from contextlib import contextmanager, suppress
from email.policy import default
from socketserver import StreamRequestHandler, ThreadingTCPServer


@contextmanager
def mail_server(accepts_after_seconds=0):
    """Its Apprise URL, and the list of what it has received."""

    class Handler(StreamRequestHandler):
        def handle(self):
            with suppress(ConnectionError):
                self.wfile.write(b"220 ready\r\n")
                for line in self.rfile:
                    if line.upper().startswith(b"DATA"):
                        self.receive()
                    self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")

        def receive(self):
            self.wfile.write(b"354 go on\r\n")
            mail.append(email.message_from_bytes(b"".join(iter(self.rfile.readline, b".\r\n")), policy=default))
            time.sleep(accepts_after_seconds)

    mail = []
    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"mailto://127.0.0.1:{server.server_address[1]}?from=mill@example.org&to=me@example.org", mail
        finally:
            server.shutdown()
