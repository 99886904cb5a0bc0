"""Servers on the loopback interface: a real S3 one, and an HTTP one that misbehaves on request."""

import gzip
import http.client
import json
import re
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY, SECRET = "dummy-access-key", "dummy-secret-key"


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [held.getsockname()[1] for held in sockets]
    for held in sockets:
        held.close()
    return ports


@contextmanager
def seaweedfs(folder):
    """Gives the S3 port, once the bucket `data` can be written to."""
    from obstore.exceptions import BaseError

    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.{port}" for part in ("s3", "filer", "master", "volume") for port in ("port", "port.grpc")]
    ports = dict(zip(names, free_ports(len(names))))
    command = ["weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3"]
    command += ["-s3.config=s3.json", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=20"]
    command += ["-volume.minFreeSpace=0", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    with open(folder / "log", "w") as log:
        server = subprocess.Popen([*command, *(f"-{n}={p}" for n, p in ports.items())], cwd=folder, stderr=log)
    try:
        deadline = time.monotonic() + 120
        while True:
            try:
                # A bucket is a folder of the filer's.
                filer = http.client.HTTPConnection("127.0.0.1", ports["filer.port"], timeout=10)
                filer.request("POST", "/buckets/data/")
                filer.getresponse()
                filer.close()
                bucket(ports["s3.port"]).put("ready", bytes(10_000))
                break
            except (OSError, BaseError):
                assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.2)
        yield ports["s3.port"]
    finally:
        server.kill()
        server.wait()


def s3_options(port):
    return {"endpoint": f"http://127.0.0.1:{port}", "access_key_id": KEY, "secret_access_key": SECRET}


def bucket(port):
    from obstore.store import S3Store

    return S3Store("data", client_options={"allow_http": True}, retry_config={"max_retries": 0}, **s3_options(port))


class Relay(ThreadingHTTPServer):
    """Answers from `origin(path, headers)`. Each request for a shard first takes a fault from `faults`.

    `framing` is "length", "chunked" or "close". Files whose names hold `gzipped` are sent compressed.
    """

    request_queue_size = 128

    def __init__(self, origin):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin, self.faults, self.sent, self.seen = origin, [], [], []
        self.framing, self.gzipped = "length", None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, address):
        """A client may hang up."""

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        server = self.server
        server.seen.append((self.path, self.headers))
        fault = server.faults.pop(0) if server.faults and ".npy" in self.path else None
        status, headers, body = server.origin(self.path, self.headers)
        if fault == "no range":
            status, headers = 200, {}
        if isinstance(fault, int):  # As S3 does, it quotes the request.
            status, headers, body = fault, {}, f"{self.path} {self.headers}".encode()
        if server.gzipped and server.gzipped in self.path:
            headers, body = {**headers, "Content-Encoding": "gzip"}, gzip.compress(body)
        self.close_connection = fault in ("hang up", "cut") or server.framing == "close"
        if fault != "hang up":
            server.sent.append(len(body) * (".npy" in self.path))
            if server.framing == "chunked":
                headers = {**headers, "Transfer-Encoding": "chunked"}
                parts = [body[start : start + 100] for start in range(0, len(body), 100)]
                body = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in [*parts, b""])
            elif server.framing == "length":
                headers = {**headers, "Content-Length": len(body)}
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def log_message(self, *arguments):
        pass


def from_folder(folder):
    def answer(path, headers):
        file = folder / path.partition("?")[0].rpartition("/")[2]
        if not file.exists():
            return 404, {}, b""
        content = file.read_bytes()
        if "Range" not in headers:
            return 200, {}, content
        first, last = map(int, re.findall(r"\d+", headers["Range"]))
        part = content[first : last + 1]
        return 206 if part else 416, {"Content-Range": f"bytes {first}-{first + len(part) - 1}/{len(content)}"}, part

    return answer


def from_port(port):
    def answer(path, headers):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        connection.request("GET", path, headers=dict(headers))
        response = connection.getresponse()
        kept = {name: value for name, value in response.getheaders() if name.lower() in ("content-range", "etag")}
        body = response.read()
        connection.close()
        return response.status, kept, body

    return answer
