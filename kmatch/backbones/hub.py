"""Finding a pretrained model: in a local folder, on the hub, on Kaggle or in their caches."""

import contextlib
import re
from pathlib import Path

from kmatch.errors import UserError
from kmatch.storage import artifacts, cache
from kmatch.storage.run import Run

# Settings, tokenizers and arrays of weights: nothing that can run code when it is loaded.
_FILES = [
    "config.json",
    "config_sentence_transformers.json",
    "sentence_bert_config.json",
    "modules.json",
    "[0-9]_*/config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "sentencepiece.bpe.model",
    "model.safetensors",
    "model-*.safetensors",
    "model.safetensors.index.json",
    # A keras-hub preset.
    "task.json",
    "assets/tokenizer/*",
    "model.weights.json",
    "model*.weights.h5",
]
_WEIGHTS = re.compile(r"model[^/]*\.(safetensors|weights\.h5)")
_PRESET_NAME = re.compile(r"[a-z0-9]+(_[a-z0-9.]+)+")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FILE_SUFFIXES = (".txt", ".vec", ".gz", ".zip", ".bin", ".json", ".safetensors")
_TIMEOUT_SECONDS = 10


def model_folder(name: str, flag: str) -> Path:
    """The folder that holds the model `name`, downloaded if need be. Errors blame `flag`.

    A hub model's name may end in `@revision`.
    """
    if folder := local_folder(name):
        return folder
    repository, _, revision = hub_name(name).partition("@")
    require_hub_name(name, flag)
    if _PRESET_NAME.fullmatch(name) and (folder := _preset_folder(name, flag)):
        return folder
    cached = _cached(repository, revision or None)
    if cached and (revision or _is_listed(repository)):
        return cached
    try:
        return _download(repository, revision or None, flag)
    except UserError:
        if cached:
            return cached
        raise


def revision_of(name: str) -> str | None:
    """The commit at which the hub model `name` is cached. None for anything but a hub model."""
    if Path(name).expanduser().exists():
        return None
    repository, _, revision = hub_name(name).partition("@")
    cached = _cached(repository, revision or None)
    return cached.name if cached else None


def at_revision(name: str, revision: str | None) -> str:
    return f"{name.partition('@')[0]}@{revision}" if revision else name


def require_hub_name(name: str, flag: str) -> None:
    """Refuses what can only be a mistyped path."""
    repository = hub_name(name).partition("@")[0]
    if not _HUB_NAME.fullmatch(repository) or repository.endswith(_FILE_SUFFIXES):
        found = "is a file, not a model's folder" if Path(name).is_file() else "does not exist"
        raise UserError(
            f"`{flag}`: {name} {found}. Check the path, or name a hub model such as "
            "sentence-transformers/all-MiniLM-L6-v2."
        )


def local_folder(name: str) -> Path | None:
    folder = Path(name).expanduser()
    return folder if name and folder.is_dir() else None


def hub_name(name: str) -> str:
    return name.removeprefix("hf://")


def _preset_folder(name: str, flag: str) -> Path | None:
    """Fetches one of keras-hub's own presets. None if it has none of that name."""
    import kagglehub
    from keras_hub import models  # Imports TensorFlow.

    if name not in models.Backbone.presets:
        return None
    if flag != "backbone":
        raise UserError(f"`{flag}`: {name} is a keras-hub preset, which only `backbone` takes.")
    families = (models.BertBackbone, models.DistilBertBackbone, models.XLMRobertaBackbone)
    if not any(name in family.presets for family in families):
        raise UserError(
            f"`{flag}`: {name} is a keras-hub preset of another family than kmatch supports. "
            "Choose one of BERT, DistilBERT or XLM-R, such as bert_base_en_uncased."
        )
    handle = models.Backbone.presets[name]["kaggle_handle"].removeprefix("kaggle://")
    try:
        return Path(kagglehub.model_download(handle))
    except Exception as error:  # Kaggle's client, too, passes on other libraries' errors.
        raise UserError(
            f"`{flag}`: {name} is not cached and could not be downloaded from Kaggle "
            f"({type(error).__name__}). Connect to the network, or pass a local folder."
        ) from None


def _cached(repository: str, revision: str | None) -> Path | None:
    import huggingface_hub  # Slow to import, and most commands never need it.

    with contextlib.suppress(OSError, ValueError):
        folder = Path(
            huggingface_hub.snapshot_download(
                repository, revision=revision, allow_patterns=_FILES, local_files_only=True
            )
        )
        if any(_WEIGHTS.fullmatch(path.name) for path in folder.iterdir()):
            return folder
    return None


def _is_listed(repository: str) -> bool:
    """Only with the model's list of files can the cache tell that it has all of ours.

    transformers, for one, caches a sentence-transformers model without its pooling settings.
    """
    import huggingface_hub

    try:
        return bool(huggingface_hub.get_cached_repo_tree(repository))
    except huggingface_hub.errors.CachedRepoTreeNotFoundError:
        return False


def _download(repository: str, revision: str | None, flag: str) -> Path:
    import huggingface_hub
    from huggingface_hub import errors

    try:
        # Asked first because it takes a timeout, which a download's own first request does not.
        info = huggingface_hub.model_info(repository, revision=revision, timeout=_TIMEOUT_SECONDS)
        if any(_WEIGHTS.fullmatch(file.rfilename) for file in info.siblings or []):
            download = huggingface_hub.snapshot_download
            return Path(download(repository, revision=revision, allow_patterns=_FILES))
    except Exception as error:  # The hub's client passes on the errors of whichever HTTP library.
        status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
        if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            raise UserError(
                f"`{flag}`: {repository} is neither a local path nor a hub model that you can "
                "read. Check the spelling; for a private model, run `hf auth login`."
            ) from None
        others = ", a word-vector file or `embeddings=random`" if flag == "embeddings" else ""
        raise UserError(
            f"`{flag}`: {repository} is not cached and could not be downloaded "
            f"({type(error).__name__}). Connect to the network, or pass a local folder{others}."
        ) from None
    raise UserError(
        f"`{flag}`: {repository} has no model.safetensors and is no keras-hub preset, and kmatch "
        "loads nothing else. Save it with transformers' save_pretrained, and pass that folder."
    )


_MODEL_SUFFIXES = (".json", ".txt", ".model", ".spm", ".safetensors", ".h5")


def model_identity(name: str) -> str:
    folder = local_folder(name)
    if folder is None:
        return hub_name(name)
    if (run := Run(folder)).best_checkpoint.is_file():
        return cache.content_digest(run.best_checkpoint)
    # Not every file: a folder may also hold a trainer's checkpoints, or the run itself.
    paths = [*folder.glob("*"), *folder.glob("[0-9]_*/*"), *folder.glob("assets/tokenizer/*")]
    return artifacts.fingerprint(
        {
            path.relative_to(folder).as_posix(): cache.content_digest(path)
            for path in paths
            if path.suffix in _MODEL_SUFFIXES and path.is_file()
        }
    )
