"""The real Hub client against a small server on loopback."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import run_python

COMMIT = "1" * 40


class FakeHub(BaseHTTPRequestHandler):
    def do_POST(self):
        body, address = self.rfile.read(int(self.headers["Content-Length"])), f"http://{self.headers['Host']}/me/model"
        if "/preupload/" in self.path:
            files = json.loads(body)["files"]
            return self.answer({"files": [{**file, "uploadMode": "regular", "shouldIgnore": False} for file in files]})
        if "/commit/" in self.path:
            values = (entry["value"] for entry in map(json.loads, body.splitlines()) if entry["key"] == "file")
            self.server.files.update({value["path"]: base64.b64decode(value["content"]) for value in values})
        return self.answer({"url": address, "commitUrl": f"{address}/commit/{COMMIT}", "commitOid": COMMIT})

    def do_GET(self):
        name = re.sub(r"^/me/model/resolve/\w+/", "", self.path)
        if name in self.server.files:
            self.server.downloads += [name] * (self.command == "GET")
            return self.answer(self.server.files[name])
        if re.fullmatch(r"/api/models/me/model(/revision/\w+)?(\?.*)?", self.path):
            return self.answer(
                {"id": "me/model", "sha": COMMIT, "siblings": [{"rfilename": n} for n in self.server.files]}
            )
        return self.answer({}, 404)

    do_HEAD = do_GET

    def answer(self, content, status=200):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        headers = {"Content-Length": len(body), "ETag": hashlib.sha1(body).hexdigest(), "X-Repo-Commit": COMMIT}
        for name, value in (headers | ({"X-Error-Code": "EntryNotFound"} if status == 404 else {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeHub) as server:
        server.files, server.downloads = {}, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


PUSH_THEN_SEARCH = """
import sys, torch, hf_nat
from transformers import AutoModel
model, source = AutoModel.from_pretrained(hf_nat.DEMO_MODEL), torch.tensor([[5, 500, 600, 2]])
{push}
for one in model, AutoModel.from_pretrained("me/model"):
    print(one.generate(source, method="beam", return_dict_in_generate=True).sequences_scores.item())
"""


@pytest.mark.parametrize(
    "push",
    ['model.push_to_hub("me/model")', 'model.save_pretrained(sys.argv[1], push_to_hub=True, repo_id="me/model")'],
)
def test_the_shim_and_the_ngram_models_are_pushed_and_fetched_on_first_use(hub, tmp_path, push):
    environment = {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": str(tmp_path / "home"),
        "HF_TOKEN": "not-a-token",
        "HF_HUB_OFFLINE": None,
        "HF_HUB_DISABLE_XET": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "DISABLE_SAFETENSORS_CONVERSION": "1",
    }
    local, fetched = run_python(
        "-c", PUSH_THEN_SEARCH.format(push=push), tmp_path / "model", env=environment
    ).stdout.split()
    assert local == fetched
    assert {"nat_shim.py", *(f"ngram-{code}.safetensors" for code in ("en", "de", "fr", "es", "nl"))} < hub.files.keys()
    assert [name for name in hub.downloads if name.startswith("ngram")] == ["ngram-de.safetensors"]
