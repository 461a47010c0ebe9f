"""A server on loopback that answers the Hugging Face client as the hub does."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c0ffee" + "0" * 34
TOKEN = "hf_member"
_API = re.compile(r"/api/models/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+))?/?")
_FILE = re.compile(r"/((?:datasets/)?[^/]+/[^/]+)/resolve/([^/]+)/(.+)")


class StandInHub(ThreadingHTTPServer):
    """`repositories` maps names to folders. The owners `private` and `gated` want `TOKEN`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.revisions, self.requested = {}, {"main", COMMIT}, []
        self.logins = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


def _blob_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested.append(f"{self.command} {self.path}")
        self.server.logins.append(self.headers.get("Authorization"))
        status, content, headers = self.answer(urlsplit(self.path).path)
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET

    def answer(self, path):
        if file := _FILE.fullmatch(path):
            name, revision = file[1], unquote(file[2])
        elif api := _API.fullmatch(path):
            name, revision = api[1], unquote(api[3] or "main")
        else:
            return 404, b"", {}
        login = self.headers.get("Authorization")
        if login not in (None, f"Bearer {TOKEN}"):
            return 401, b"", {"X-Error-Message": "Invalid credentials in Authorization header"}
        if name.startswith("blocked/"):
            return 403, b"", {}
        if name not in self.server.repositories or (name.startswith("private/") and not login):
            return 401, b"", {"X-Error-Code": "RepoNotFound"}
        if revision not in self.server.revisions:
            return 404, b"", {"X-Error-Code": "RevisionNotFound"}
        folder = self.server.repositories[name]
        if not file:
            return 200, json.dumps(self.listing(name, folder, api[2])).encode(), {}
        if name.startswith("gated/") and not login:
            return 401, b"", {"X-Error-Code": "GatedRepo"}
        if not (wanted := folder / unquote(file[3])).is_file():
            return 404, b"", {"X-Error-Code": "EntryNotFound"}
        content = wanted.read_bytes()
        is_large = file[3].endswith(".safetensors")
        etag = hashlib.sha256(content).hexdigest() if is_large else _blob_id(content)
        return 200, content, {"X-Repo-Commit": COMMIT, "ETag": f'"{etag}"'}

    def listing(self, name, folder, kind):
        files = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
        if kind == "tree":
            return [
                {"type": "file", "path": path, "size": len(content), "oid": _blob_id(content)}
                for path, content in files.items()
            ]
        return {"id": name, "sha": COMMIT, "siblings": [{"rfilename": path} for path in files]}

    def log_message(self, *arguments):
        pass
