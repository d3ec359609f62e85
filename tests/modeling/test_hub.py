"""The real Hub client against a small server on loopback."""

import base64
import copy
import hashlib
import json
import re
import shlex
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from helpers import ROOT, run_python, tiny_dat, weights_in
from huggingface_hub import ModelCard, constants

import hf_nat
from hf_nat.modeling.model_card import model_card

COMMIT, TOKEN = "1" * 40, "not-a-token"


class FakeHub(BaseHTTPRequestHandler):
    def do_POST(self):
        body, address = self.rfile.read(int(self.headers["Content-Length"])), f"http://{self.headers['Host']}/me/model"
        if self.server.is_down:
            return self.answer({"error": "No uploads today"}, 403)
        if self.path == "/api/repos/create":
            self.server.settings = json.loads(body)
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
        if self.path.startswith("/api/models/me/model/tree/main?"):
            return self.answer([{"type": "file", "path": n, "size": 1, "oid": COMMIT} for n in self.server.files])
        if re.fullmatch(r"/api/models/me/model(/revision/\w+)?(\?.*)?", self.path):
            return self.answer(
                {"id": "me/model", "sha": COMMIT, "siblings": [{"rfilename": n} for n in self.server.files]}
            )
        return self.answer({}, 404)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass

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
        server.files, server.downloads, server.is_down = {}, [], False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(hub, tmp_path):
    """Python in a fresh process, with its own cache, that knows no Hub but ours."""
    environment = {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": str(tmp_path / "home"),
        "HF_ASSETS_CACHE": str(constants.HF_ASSETS_CACHE),
        "HF_TOKEN": TOKEN,
        "HF_HUB_OFFLINE": None,
        "HF_HUB_DISABLE_XET": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "DISABLE_SAFETENSORS_CONVERSION": "1",
    }
    return lambda *arguments, env=(), check=True: run_python(*arguments, env=environment | dict(env), check=check)


def check_upload(hub, *private_texts):
    needed = {"README.md", "config.json", "generation_config.json", "model.safetensors", "nat_shim.py"}
    assert needed | {"tokenizer.json", "tokenizer_config.json"} <= hub.files.keys()
    for text in TOKEN, str(ROOT), *map(str, private_texts):
        assert [name for name, content in hub.files.items() if text.encode() in content] == []
    return hub.files["README.md"].decode()


SEARCH = """
import hf_nat, transformers
pipe = transformers.pipeline("translation", {!r})
print(pipe("Where is the station?", tgt_lang="de", method="beam", return_scores=True))
"""


def test_the_command_pushes_all_that_a_fresh_process_needs_even_offline(hub, run, tmp_path):
    assert run("-m", "hf_nat", "push", hf_nat.DEMO_MODEL, "me/model").stdout.endswith(f"/commit/{COMMIT}\n")
    card = check_upload(hub, tmp_path)
    assert "contributors of Tatoeba" in card
    scores = re.findall(r"\| \w\w-\w\w \| (?:yes|no) \| ([\d.]+)", card)
    assert (len(scores), min(map(float, scores)) > 20) == (20, True)
    (example,) = re.findall(r"```python\n(.*?)```", card, re.DOTALL)
    greeting, online = run("-c", example + SEARCH.format("me/model")).stdout.splitlines()
    assert "Hallo" in greeting
    assert "Wo ist der Bahnhof?" in online

    hub.files.clear()
    later = (
        SEARCH.format("me/model") + SEARCH.format("me/model").replace('"de"', '"fr"') + SEARCH.format(hf_nat.DEMO_MODEL)
    )
    offline, french, local = run("-c", later, env={"HF_HUB_OFFLINE": "1"}).stdout.splitlines()
    assert offline == online == local
    assert "gare" in french


PUSHES = """
import sys, hf_nat, transformers
pipe = transformers.pipeline("translation", hf_nat.DEMO_MODEL)
model, tokenizer = pipe.model, pipe.tokenizer
"""


@pytest.mark.parametrize(
    "push",
    [
        'pipe.push_to_hub("me/model")',
        'model.push_to_hub("me/model")',
        'model.name_or_path = ""; model.push_to_hub("me/model", tokenizer=tokenizer)',
        'tokenizer.push_to_hub("me/model"); model.save_pretrained(sys.argv[1], push_to_hub=True, repo_id="me/model")',
    ],
)
def test_pushing_from_python(hub, run, tmp_path, push):
    run("-c", PUSHES + push, tmp_path / "model")
    check_upload(hub, tmp_path)
    assert {f"ngram-{code}.safetensors" for code in ("en", "de", "fr", "es", "nl")} < hub.files.keys()


@pytest.mark.parametrize("arch", ["cmlm", "autoregressive"])
def test_training_pushes_and_a_failed_upload_loses_nothing(hub, run, numbers, tmp_path, arch):
    folder, files = tmp_path / "my run", sorted(numbers.glob("train.*"))
    settings = ["--model-config", ROOT / "modeling/tiny.json", "--arch", arch, "--max-steps", 2, "--batch-tokens", 64]
    train = ["-m", "hf_nat", "train", "--data", *files, *settings, "--output-dir", folder, "--store-float16"]
    hub.is_down = arch == "cmlm"
    result = run(*train, "--push-to-hub", "me/model", "--private", "--credit", "By us", check=not hub.is_down)
    if hub.is_down:
        assert (result.returncode, hub.files) == (1, {})
        hub.is_down = False
        run("-m", "hf_nat", *shlex.split(result.stderr.rpartition("try again with: hf-nat")[2]))
    card = check_upload(hub, tmp_path, numbers)
    assert hub.settings.get("private") or hub.settings["visibility"] == "private"
    assert all(text in card for text in ("de-en, en-de, en-fr, fr-en", "| en-de | yes |", "| updates | 2 |", "By us"))
    assert {weight.dtype for weight in weights_in(folder).values()} == {torch.float16}
    assert len(hub.files["model.safetensors"]) == (folder / "model.safetensors").stat().st_size


def test_a_card_gives_no_scores_for_weights_that_have_changed(demo):
    model = copy.deepcopy(demo)
    assert "## Scores" in str(model_card(model, ["en"], "me/model"))
    torch.nn.init.zeros_(model.decoder.norm.bias)
    card = str(model_card(model, ["en"], "me/model"))
    assert ("## Scores" in card, "Tatoeba" in card) == (False, True)


def test_a_card_keeps_what_a_person_wrote_and_users_text_stays_text():
    model = tiny_dat(training_record={"credit": ["<script>x</script> [a](b)\n# {{ c }}"]})
    first = str(model_card(model, ["en", "no"], "me/model"))
    assert "&lt;script&gt;x&lt;/script&gt; \\[a\\](b) # \\{\\{ c" in first
    edited = first.replace("---\n", "---\nlicense: mit\n", 1).replace("# me/model", "# Mine") + "\nA last word.\n"
    model.config.trained_directions = ["en-no"]
    second = ModelCard(str(model_card(model, ["en", "no"], "me/model", edited)))
    assert (second.data.license, second.data.language) == ("mit", ["en", "no"])
    assert second.text.strip().startswith("# Mine")
    assert second.text.strip().endswith("A last word.")
    assert (second.text.count("## Languages"), "en-no" in second.text) == (1, True)
