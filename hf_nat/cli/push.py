"""Upload a model to the Hugging Face Hub, with its tokenizer, its n-gram models and a model card."""

import argparse

from hf_nat.modeling.hub import push_checkpoint


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="FOLDER", help="the checkpoint")
    parser.add_argument("repo_id", metavar="REPO", help="such as me/my-model; it is created if need be")
    parser.add_argument("--model", metavar="FOLDER", help="the checkpoint, as the other commands name it")
    parser.add_argument("--private", action="store_true", default=None, help="if the repository is new")
    parser.add_argument("--revision", metavar="BRANCH", help="by default the main one")
    parser.add_argument("--message", metavar="TEXT", help="for the commit")


def run(arguments: argparse.Namespace) -> None:
    if bool(arguments.folder) == bool(arguments.model):
        raise ValueError("Name one checkpoint and its repository: hf-nat push runs/mine me/my-model")
    options = {"private": arguments.private, "revision": arguments.revision, "commit_message": arguments.message}
    print(push_checkpoint(arguments.folder or arguments.model, arguments.repo_id, **options))
