"""A server that answers as the Hugging Face Hub does, for the real client to talk to."""

import contextlib
import hashlib
import http.server
import json
import re
import threading
from urllib.parse import unquote

COMMIT = "c0ffee" * 6 + "c0ff"


class Hub(http.server.ThreadingHTTPServer):
    """Serves each folder's files as the repository `tests/NAME`."""

    def __init__(self, folder, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.sent = {}  # bytes, by the file's name
        self.writes = []  # the path of each request that wasn't a read
        self.takes_ranges = True
        self.token = None  # that a gated repository asks for
        self.hiccups = {}  # by method, the statuses that the next requests for files get
        self.broken = ()  # files that are cut short

    def variables(self, cache):
        return {"HF_ENDPOINT": self.url, "HF_HOME": str(cache), "HF_HUB_OFFLINE": "0"}

    def handle_error(self, request, client_address):
        """A client may hang up once it has what it wants."""


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in (
            {"Content_Length": len(body), "X_Repo_Commit": COMMIT} | headers
        ).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_POST(self):
        self.server.writes.append(self.path)
        self.answer(403)

    def describe(self, name, wants_tree):
        folder = self.server.folder / name
        files = {str(p.relative_to(folder)): p for p in folder.rglob("*") if p.is_file()}
        about = {
            "id": f"tests/{name}",
            "sha": COMMIT,
            "siblings": [{"rfilename": f} for f in files],
        }
        tree = [
            {"type": "file", "path": file, "size": path.stat().st_size, "oid": tag(path)}
            for file, path in files.items()
        ]
        self.answer(200, json.dumps(tree if wants_tree else about).encode())

    def do_GET(self):
        hub, wanted = self.server, unquote(self.path.partition("?")[0])
        if api := re.fullmatch(
            r"/api/models/tests/([^/]+)(/revision/[^/]+|/tree/[^/]+/?)?", wanted
        ):
            return self.describe(api[1], "/tree/" in wanted)
        file = re.fullmatch(r"/tests/([^/]+)/resolve/[^/]+/(.+)", wanted)
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.answer(401, X_Error_Code="GatedRepo")
        if not file or not (path := hub.folder / file[1] / file[2]).is_file():
            return self.answer(404, X_Error_Code="EntryNotFound")
        if statuses := hub.hiccups.get(self.command):
            return self.answer(statuses.pop())
        size = path.stat().st_size
        asked = hub.takes_ranges and re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        start, end = (int(asked[1]), min(int(asked[2] or size) + 1, size)) if asked else (0, size)
        headers = {"ETag": f'"{tag(path)}"', "Content_Length": end - start}
        if asked:
            headers["Content_Range"] = f"bytes {start}-{end - 1}/{size}"
        self.answer(206 if asked else 200, **headers)
        if self.command == "GET":
            with path.open("rb") as source:
                count = 1 if file[2] in hub.broken else end - start
                hub.sent[file[2]] = hub.sent.get(file[2], 0) + count
                self.connection.sendfile(source, start, count)

    do_HEAD = do_GET
    do_PUT = do_PATCH = do_DELETE = do_POST


def tag(path):
    return hashlib.sha1(bytes(path)).hexdigest()


@contextlib.contextmanager
def serving(folder, tls=None):
    with Hub(folder, tls) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
