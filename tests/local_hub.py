"""A small Hub on the loopback interface, which the real huggingface_hub client talks to."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        hub.requests.append((self.command, path))
        match = re.fullmatch(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path)
        if not match or match[1] not in hub.repos:
            return self.reply(404, X_Error_Code="RepoNotFound")
        commit = hub.repos[match[1]]["refs"].get(unquote(match[2]), match[2])
        if commit not in hub.commits:
            return self.reply(404, X_Error_Code="RevisionNotFound")
        if (data := hub.commits[commit].get(match[3])) is None:
            return self.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        self.reply(200, data, ETag=f'"{hashlib.sha256(data).hexdigest()}"', X_Repo_Commit=commit)

    do_HEAD = do_GET

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def do_PUT(self):
        self.server.blobs[self.path.rpartition("/")[2]] = self.body()
        self.reply(200)

    def do_POST(self):
        hub, path, body = self.server, urlsplit(self.path).path, self.body()
        if path == "/api/validate-yaml":
            return self.reply(200, {})
        if self.headers["Authorization"] != "Bearer good":
            return self.reply(401, {"error": "Invalid username or password."})
        if path == "/api/repos/create":
            request = json.loads(body)
            name = f"{request['organization']}/{request['name']}"
            private = request.get("private") or request.get("visibility") == "private"
            status = 409 if name in hub.repos else 200
            hub.repos.setdefault(name, {"private": private, "refs": {"main": "0" * 40}})
            return self.reply(status, {"url": f"{hub.url}/{name}"})
        if path.endswith("/objects/batch"):
            objects = [
                item | {"actions": {"upload": {"href": f"{hub.url}/blob/{item['oid']}"}}}
                for item in json.loads(body)["objects"]
            ]
            return self.reply(200, {"transfer": "basic", "objects": objects})
        name, action, revision = re.fullmatch(r"/api/models/(.+?/.+?)/(\w+)/(.+)", path).groups()
        refs, revision = hub.repos[name]["refs"], unquote(revision)
        if action == "branch":
            refs.setdefault(revision, refs["main"])
            return self.reply(200, {})
        if action == "preupload":
            modes = [
                {
                    "path": file["path"],
                    "uploadMode": "lfs" if file["path"].endswith("safetensors") else "regular",
                    "shouldIgnore": False,
                }
                for file in json.loads(body)["files"]
            ]
            return self.reply(200, {"files": modes})
        files = dict(hub.commits[refs[revision]])
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "lfsFile":
                files[line["value"]["path"]] = hub.blobs[line["value"]["oid"]]
        commit = refs[revision] = f"{len(hub.commits):040x}"
        hub.commits[commit] = files
        self.reply(200, {"commitOid": commit, "commitUrl": f"{hub.url}/{name}/commit/{commit}"})


@pytest.fixture
def hub(monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.repos, server.commits, server.blobs, server.requests = {}, {"0" * 40: {}}, {}, []
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    monkeypatch.setenv("HF_TOKEN", "good")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
