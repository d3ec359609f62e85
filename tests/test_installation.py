"""What a user gets: the package alone, outside the checkout, with no network and no compiler."""

import shutil
import subprocess

import pytest
from helpers import ROOT, run_python


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_package_translates_offline(tmp_path, route):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "hf_nat", source / "hf_nat", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "setup.cfg", "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, source)
    pip = ["-m", "pip", "--isolated", "--quiet"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    if route == "wheel":
        run_python(*pip, "wheel", *offline, "--wheel-dir", tmp_path, source)
        (requirement,) = tmp_path.glob("hf_nat-*-py3-none-any.whl")
    else:
        for command in "init", "add .", "-c user.name=test -c user.email=test@localhost commit --no-gpg-sign -m all":
            subprocess.run(["git", *command.split()], cwd=source, check=True, capture_output=True)
        requirement = f"git+{source.as_uri()}"
    run_python(*pip, "install", *offline, "--no-compile", "--target", site, requirement)
    shutil.rmtree(source)

    assert {entry.name.split("-")[0] for entry in site.iterdir()} == {"bin", "hf_nat"}
    assert (site / "hf_nat/demo/README.md").is_file()
    bare = {"cwd": tmp_path, "env": {"PYTHONPATH": str(site), "PATH": "", "PYTHONVERBOSE": "1"}}
    result = run_python(site / "bin/hf-nat", "translate", "--to", "de", "Where is the station?", **bare)
    assert result.stdout == "Wo ist der Bahnhof?\n"
    assert str(site / "hf_nat/inference/onnx_engine.py") in result.stderr
