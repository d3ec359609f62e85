"""Upload a model with all that it needs, in one commit."""

import contextlib
import shlex
import tempfile
import warnings
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, HfApi, constants
from huggingface_hub.errors import RemoteEntryNotFoundError, RevisionNotFoundError
from transformers import PreTrainedModel

from hf_nat.modeling.checkpoint_format import narrow_weights, write_shim
from hf_nat.modeling.loading import load_checkpoint
from hf_nat.modeling.model_card import model_card
from hf_nat.tokenization import NatTokenizer

_FLAGS = {"revision": "--revision", "commit_message": "--message"}


def push_to_hub(
    model: PreTrainedModel,
    repo_id: str,
    *,
    tokenizer: Any = None,
    commit_message: str | None = None,
    commit_description: str | None = None,
    private: bool | None = None,
    token: bool | str | None = None,
    revision: str | None = None,
    create_pr: bool = False,
    max_shard_size: int | str = "50GB",
    tags: list[str] | None = None,
) -> str:
    """Upload the weights, the tokenizer, the generation config, the n-gram models and a card. Gives the commit's URL.

    Args:
        tokenizer: by default, the one beside the checkpoint that the model was loaded from.
    """
    tokenizer, api = _own_tokenizer(model) if tokenizer is None else NatTokenizer.adopt(tokenizer), HfApi(token=token)
    if tokenizer is None:
        warnings.warn("This model came with no tokenizer. Pass `tokenizer=`, or push one yourself.", stacklevel=3)
    repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
    existing = ""
    try:
        existing = Path(api.hf_hub_download(repo_id, constants.REPOCARD_NAME, revision=revision)).read_text("utf-8")
    except RemoteEntryNotFoundError:
        pass
    except RevisionNotFoundError:
        if revision:
            api.create_branch(repo_id, branch=revision, exist_ok=True)

    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder, max_shard_size=max_shard_size)
        narrow_weights(Path(folder), only_if_exact=True)  # Those that were stored in float16 go up so too.
        write_shim(Path(folder), getattr(model.config, "auto_map", {}))  # A baseline in the stock class writes none.
        if tokenizer is not None:
            tokenizer.save_pretrained(folder)
        languages = tokenizer.languages if tokenizer else list(getattr(model.config, "language_tags", ()))
        model_card(model, languages, repo_id, existing, tags or ()).save(Path(folder, constants.REPOCARD_NAME))
        return api.create_commit(
            repo_id,
            [CommitOperationAdd(file.name, file) for file in sorted(Path(folder).iterdir())],
            commit_message=commit_message or "Upload the model",
            commit_description=commit_description,
            revision=revision,
            create_pr=create_pr,
        )


def push_checkpoint(folder: str, repo_id: str, **options: Any) -> str:
    model, tokenizer = load_checkpoint(folder)
    try:
        return push_to_hub(model, repo_id, tokenizer=tokenizer, **options)
    except Exception as error:  # The client's network errors share no base class with its others.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        flags = [f"{flag}={options[name]}" for name, flag in _FLAGS.items() if options.get(name)]
        retry = shlex.join(["hf-nat", "push", folder, repo_id, *flags, *["--private"] * bool(options.get("private"))])
        raise OSError(
            f"The upload failed ({reason}). The model is safe in {folder}; try again with: {retry}"
        ) from error


def _own_tokenizer(model: PreTrainedModel) -> NatTokenizer | None:
    with contextlib.suppress(OSError, ValueError):
        if model.name_or_path:
            tokenizer = NatTokenizer.from_pretrained(model.name_or_path)
            return tokenizer if len(tokenizer) == model.config.vocab_size else None
    return None
