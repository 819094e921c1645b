"""Checkpoints on the Hugging Face Hub."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub as hf
from torch import nn

from leafseg.errors import WeightsError
from leafseg.files import StrPath, current
from leafseg.models import checkpoint
from leafseg.models.config import read_config


@contextmanager
def hub_errors(action: str) -> Iterator[None]:
    """Report any failure of a transfer in one line: the client raises many unrelated types."""
    try:
        yield
    except WeightsError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split()) or type(error).__name__
        raise WeightsError(f"Cannot {action}: {reason}") from error


def download(spec: str, cache_dir: StrPath | None = None) -> Path:
    """The cached folder of ``ORG/REPO`` or ``ORG/REPO@REVISION``."""
    repo, _, revision = spec.partition("@")
    cache = None if cache_dir is None else Path(cache_dir)
    with hub_errors(f"get {spec} from the Hub"):
        config = Path(
            hf.hf_hub_download(repo, checkpoint.CONFIG, revision=revision or None, cache_dir=cache)
        )
        read_config(config, spec)  # before fetching the weights of what may be a foreign model
        # The folder is named after its commit. Asking for that keeps the two files a pair.
        hf.hf_hub_download(repo, checkpoint.WEIGHTS, revision=config.parent.name, cache_dir=cache)
    return config.parent


def push_to_hub(
    model: nn.Module | StrPath,
    repo_id: str,
    *,
    private: bool = True,
    revision: str | None = None,
    token: str | None = None,
    commit_message: str = "Upload leafseg model",
) -> str:
    """Upload a model or a checkpoint folder in one commit, and return its pinned name.

    Only the config, the weights and the card are sent, never a run's pictures or logs. A new
    repository is private unless ``private=False``; an existing one keeps its visibility.
    ``revision`` is a branch, which is created if need be.
    """
    with tempfile.TemporaryDirectory() as temporary:
        if not isinstance(model, nn.Module):
            folder, label = Path(model), str(model)
            # What does not open is not published.
            checkpoint.restore(*checkpoint.read_checkpoint(folder, label), label)
        else:
            folder = checkpoint.save_model(model, temporary)
        files = {name: current(folder, name) for name in checkpoint.FILES}
        with hub_errors(f"push to {repo_id}"):
            api = hf.HfApi(token=token, library_name="leafseg")
            repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
            if revision not in (None, "main"):
                api.create_branch(repo_id, branch=revision, exist_ok=True)
            commit = api.create_commit(
                repo_id,
                [
                    hf.CommitOperationAdd(name, path)
                    for name, path in files.items()
                    if path.exists()
                ],
                commit_message=commit_message,
                revision=revision,
            )
    return f"hf-hub:{repo_id}@{commit.oid}"
