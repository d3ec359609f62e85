import gzip
import json
import select
import signal
import subprocess
import sys

import pytest
import torch
from helpers import SENTENCES, tiny_dat, tiny_recipe, weights_in

from hf_nat.cli import COMMANDS
from hf_nat.training import train

STATION = "Wo ist der Bahnhof?"


@pytest.mark.parametrize("options", [[], ["--dtype", "float32"], ["--engine", "eager", "--method", "greedy"]])
def test_translating_text(hf_nat_command, options):
    assert hf_nat_command("translate", SENTENCES[0], "--to", "de", *options, SENTENCES[0]) == f"{STATION}\n" * 2


@pytest.mark.parametrize("name", ["text.txt", "text.gz"])
def test_a_file_is_translated_line_for_line_in_place(hf_nat_command, tmp_path, monkeypatch, name):
    monkeypatch.setattr("hf_nat.files.BLOCK_BYTES", 7)
    pack, unpack = (gzip.compress, gzip.decompress) if name.endswith(".gz") else (bytes, bytes)
    (file := tmp_path / name).write_bytes(pack(f"\ufeff{SENTENCES[0]}\r\n\r\n📦 7\n{SENTENCES[0]}".encode()))
    hf_nat_command("translate", "--to", "de", "--input", file, "--output", file)
    assert unpack(file.read_bytes()).decode() == f"{STATION}\n\n📦 7\n{STATION}\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [("früh".encode("latin-1"), "line 3, is not UTF-8"), (b"a " * 500_001, "line 3, is over the limit")],
    ids=["bytes", "length"],
)
def test_a_bad_line_is_named_and_the_output_is_left_alone(hf_nat_command, tmp_path, capfd, line, message):
    (file := tmp_path / "text").write_bytes(content := b"Hello.\n\n" + line)
    with pytest.raises(SystemExit):
        hf_nat_command("translate", "--to", "de", "--input", file, "--output", file)
    assert message in capfd.readouterr().err
    assert (list(tmp_path.iterdir()), file.read_bytes()) == ([file], content)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_on_request(hf_nat_command, tmp_path, monkeypatch, encoding):
    monkeypatch.setattr("hf_nat.files.BLOCK_BYTES", 3)
    (tmp_path / "t.de").write_text("Der Zug ist spät.\r\n7 €\r\n", encoding, newline="")
    (tmp_path / "t.en").write_text("The train is late.\n7 €\n", encoding)
    assert (
        hf_nat_command("translate", "--to", "en", "--input", "t.de", "--encoding", encoding)
        == "The train is late.\n7 €\n"
    )
    report = hf_nat_command("evaluate", "--data", "t.de", "t.en", "--encoding", encoding, "--json")
    assert json.loads(report)["directions"]["de-en"]["bleu"] == pytest.approx(100)


@pytest.mark.parametrize("ending", ["closed pipe", "interrupt"])
def test_a_piped_line_is_answered_at_once_and_the_end_is_quiet(ending):
    command = [sys.executable, "-m", "hf_nat", "translate", "--to", "de", "--engine", "eager"]
    with subprocess.Popen(
        command,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        process.stdin.write(f"{SENTENCES[0]}\n".encode())
        assert select.select([process.stdout], [], [], 300)[0]
        assert process.stdout.readline().decode() == f"{STATION}\n"
        if ending == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
            process.stdin.write(b"Hello.\n")
            process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 130 if ending == "interrupt" else 141)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("translate --to de --model missing/folder Hi", "There is no checkpoint missing/folder"),
        ("translate --to de --model /not/a/hub/id Hi", "There is no checkpoint /not/a/hub/id"),
        ("translate --to de --model . Hi", "the folder has no config.json"),
        ("translate --to xx Hi", "Unknown language 'xx'. Choose from: en, de, fr, es, nl."),
        ("translate Hi", "Name the language"),
        ("translate --to de --metod greedy Hi", "unknown argument --metod. Did you mean --method?"),
        ("translate --to de --method gready Hi", "Choose from: lookahead, greedy"),
        ("translate --to de --device gpu Hi", "Cannot use the device 'gpu'"),
        ("translate --to de --input missing.txt", "missing.txt"),
        ("translate --to de --input cut.gz", "cut.gz is damaged"),
        ("train --data t.en t.de --output-dir run", "t.en has 2, t.de has 1"),
        ("train --data t.en t.de --output-dir run --max-step 5", "Did you mean --max-steps?"),
        ("train --data t.en t.de --output-dir run --dropout 2", "`dropout` must be"),
        ("train --data t.en t.de --output-dir run --tracker paper", "tracker 'paper'"),
        ("train --data t.en t.de", "--output-dir"),
        ("train recipe.yaml", "There is no recipe file"),
        ("average missing --output-dir run", "There is no checkpoint missing"),
        ("translate --to de --input t.en --encoding utf9", "Unknown encoding 'utf9'"),
        ("train --data t.en t.de --output-dir run --push-to-hub a/b/c", "Repo id"),
        ("push me/model", "Name one checkpoint"),
        ("translat", "invalid choice"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failing_status(hf_nat_command, tmp_path, capfd, arguments, message):
    (tmp_path / "t.en").write_text("one\ntwo\n")
    (tmp_path / "t.de").write_text("eins\n")
    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"Hello.")[:12])
    with pytest.raises(SystemExit) as stop:
        hf_nat_command(*arguments.split())
    output, errors = capfd.readouterr()
    assert stop.value.code in (1, 2)
    assert (output, len(errors.splitlines())) == ("", 1)
    assert message in errors


@pytest.mark.parametrize("command", COMMANDS)
def test_help(hf_nat_command, capfd, command):
    with pytest.raises(SystemExit, match="0"):
        hf_nat_command(command, "--help")
    assert f"usage: hf-nat {command}" in capfd.readouterr().out


def test_synthetic_pairs_can_be_trained_on_without_counting_as_real(hf_nat_command, numbers, tmp_path):
    real = numbers / "train.en-de.tsv"
    hf_nat_command("pivot-bt", "--data", real, "--share", 0.2, "--output", "made.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "made.jsonl").read_text().splitlines()]
    assert {(row["source_lang"], row["target_lang"], row["pivot_lang"]) for row in rows} >= {("fr", "de", "en")}
    train(tiny_recipe(numbers, tmp_path / "run", data=[real, "made.jsonl"]))
    assert json.loads((tmp_path / "run/config.json").read_text())["trained_directions"] == ["de-en", "en-de"]


def test_averaging_checkpoints_or_a_run(hf_nat_command, tokenizer, numbers, tmp_path, capfd):
    for seed, settings in enumerate([{}, {}, {}, {"hidden_size": 8}]):
        tiny_dat(seed, **settings).save_pretrained(f"m{seed}")
        tokenizer.save_pretrained(f"m{seed}")
    hf_nat_command("average", "m0", "m1", "m2", "--output-dir", "mean")
    parts = [weights_in(f"m{seed}") for seed in range(3)]
    torch.testing.assert_close(weights_in("mean"), {name: sum(part[name] for part in parts) / 3 for name in parts[0]})
    for arguments, message in (
        ("m0 m3 --output-dir other", "different architectures"),
        ("m0 m1 --output-dir m2", "not empty"),
    ):
        with pytest.raises(SystemExit):
            hf_nat_command("average", *arguments.split())
        assert message in capfd.readouterr().err

    history = train(tiny_recipe(numbers, tmp_path / "run", validate_every=2))["history"]
    hf_nat_command("average", "run", "--best", 1, "--output-dir", "best")
    best = max(reversed(history), key=lambda entry: entry["bleu"])["step"]
    torch.testing.assert_close(weights_in("best"), weights_in(f"run/checkpoints/step-{best}"))
    averaged, finished = (json.loads((tmp_path / name / "config.json").read_text()) for name in ("best", "run"))
    assert {name for name in finished if averaged[name] != finished[name]} - {"weights_checksum"} == {"training_record"}
    for name in "generation_config.json", "ngram-de.safetensors":
        assert (tmp_path / "best" / name).read_bytes() == (tmp_path / "run" / name).read_bytes()
