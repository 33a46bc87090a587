"""Resolution of hub names with the real client, against a hub on loopback."""

import hashlib
import json
import os
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants, hf_hub_download

from otnn.encoder.hub import resolve_encoder
from otnn.errors import OtnnError

OLD_COMMIT, NEW_COMMIT = "a" * 40, "b" * 40
MODEL_FILES = (
    "1_Pooling/config.json",
    "2_Dense/pytorch_model.bin",
    "config.json",
    "model-00001-of-00002.safetensors",
    "model-00002-of-00002.safetensors",
    "modules.json",
    "tokenizer.json",
    "tokenizer_config.json",
)
UNUSED_FILES = ("README.md", "onnx/config.json", "pytorch_model.bin")


def get_content(commit, file_name):
    return f"{file_name} at {commit}".encode()


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.request_paths.append(path)
        match = re.fullmatch(r"(?:/api/models)?/team/([^/]+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?", path)
        model_name, action, revision, file_name = match.groups() if match else ["absent"] * 4
        commit = revision if revision in (OLD_COMMIT, NEW_COMMIT) else self.server.refs.get(revision or "main")
        if model_name == "absent":
            self.respond(404, {"X-Error-Code": "RepoNotFound"})
        elif commit is None:
            self.respond(404, {"X-Error-Code": "RevisionNotFound"})
        elif action == "resolve" and model_name == "gated":
            self.respond(401, {"X-Error-Code": "GatedRepo"})
        elif action == "resolve":
            content = get_content(commit, file_name)
            self.respond(200, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(content).hexdigest()}, content)
        elif action == "tree":
            contents = {name: get_content(commit, name) for name in MODEL_FILES + UNUSED_FILES}
            files = [
                {"type": "file", "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
                for name, content in contents.items()
            ]
            self.respond(200, {}, json.dumps(files).encode())
        else:
            self.respond(200, {}, json.dumps({"id": f"team/{model_name}", "sha": commit}).encode())

    do_HEAD = do_GET

    def respond(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.refs, server.request_paths = {"main": OLD_COMMIT}, []
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def assert_complete(snapshot, commit):
    paths = [path for path in snapshot.directory.rglob("*") if path.is_file()]
    contents = {path.relative_to(snapshot.directory).as_posix(): path.read_bytes() for path in paths}
    assert contents == {name: get_content(commit, name) for name in MODEL_FILES}
    assert snapshot.revision == commit


def test_complete_snapshot_is_reused_without_request(hub, tmp_path):
    assert_complete(resolve_encoder("team/model", tmp_path), OLD_COMMIT)
    hub.refs["main"] = NEW_COMMIT
    hub.request_paths.clear()
    assert_complete(resolve_encoder("team/model", tmp_path), OLD_COMMIT)
    assert hub.request_paths == []


@pytest.mark.parametrize("file_name", ["modules.json", "tokenizer_config.json", "model-00002-of-00002.safetensors"])
@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 3)], ids=["missing", "truncated"])
def test_damaged_snapshot_is_refused_offline_and_completed_online(file_name, damage, hub, tmp_path, monkeypatch):
    damage(resolve_encoder("team/model", tmp_path).directory / file_name)
    hub.refs["main"] = NEW_COMMIT
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(OtnnError, match="'team/model' has missing or truncated files"):
        resolve_encoder("team/model", tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    assert_complete(resolve_encoder("team/model", tmp_path), OLD_COMMIT)


def test_files_cached_one_by_one_are_refused_offline_and_completed_online(hub, tmp_path, monkeypatch):
    for file_name in set(MODEL_FILES) - {"modules.json"}:
        hf_hub_download("team/model", file_name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(OtnnError, match=f"may be incomplete.*snapshots/{OLD_COMMIT}"):
        resolve_encoder("team/model", tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    assert_complete(resolve_encoder("team/model", tmp_path), OLD_COMMIT)


@pytest.mark.parametrize("revision", ["v2", NEW_COMMIT])
def test_name_selects_revision(revision, hub, tmp_path):
    hub.refs["v2"] = NEW_COMMIT
    assert_complete(resolve_encoder(f"team/model@{revision}", tmp_path), NEW_COMMIT)
    assert_complete(resolve_encoder("team/model", tmp_path), OLD_COMMIT)
    hub.request_paths.clear()
    assert_complete(resolve_encoder(f"team/model@{revision}", tmp_path), NEW_COMMIT)
    assert hub.request_paths == []


@pytest.mark.parametrize(
    ("name", "expected_cause"),
    [("team/gated", "is gated"), ("team/absent", "is not on the hub"), ("team/model@v9", "names a revision")],
)
def test_error_names_encoder_and_cause(name, expected_cause, hub, tmp_path):
    with pytest.raises(OtnnError, match=f"'{name}' {expected_cause}"):
        resolve_encoder(name, tmp_path)


@pytest.mark.parametrize(
    ("name", "expected_prefix"),
    [
        ("e5-small-v2", "query:"),
        ("multilingual-e5-base", "query:"),
        ("multilingual-e5-large-instruct", ""),
        ("phase5-small", ""),
    ],
)
def test_e5_name_selects_prefix_for_hub_and_directory(name, expected_prefix, hub, tmp_path):
    snapshot = resolve_encoder(f"team/{name}", tmp_path)
    shutil.copytree(snapshot.directory, tmp_path / name)
    directories = (str(snapshot.directory), name)
    assert {snapshot.text_prefix, *(resolve_encoder(path, tmp_path).text_prefix for path in directories)} == {
        expected_prefix
    }
