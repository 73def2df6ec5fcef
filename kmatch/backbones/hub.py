"""This module finds a pretrained model in a folder, on the Hugging Face hub or on Kaggle."""

import contextlib
import re
from pathlib import Path

from kmatch.backbones.presets import PRESETS
from kmatch.errors import UserError
from kmatch.storage import artifacts, cache
from kmatch.storage.run import Run

# Only configs, tokenizers and arrays are downloaded, since none can run code when it is loaded.
TOKENIZER_FILES = [
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "sentencepiece.bpe.model",
]
_SETTINGS_FILES = [
    "config.json",
    "config_sentence_transformers.json",
    "sentence_bert_config.json",
    "modules.json",
    "[0-9]_*/config.json",
    *TOKENIZER_FILES,
    "task.json",  # This and the next belong to keras-hub presets.
    "assets/tokenizer/*",
]
_WEIGHTS_FILES = [
    "model.safetensors",
    "model-*.safetensors",
    "model.safetensors.index.json",
    "[0-9]_*/model.safetensors",
    "model.weights.json",  # This and the next belong to keras-hub presets.
    "model*.weights.h5",
]
_WEIGHTS = re.compile(r"model[^/]*\.(safetensors|weights\.h5)")
_PRESET_NAME = re.compile(r"[a-z0-9]+(_[a-z0-9.]+)+")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FILE_SUFFIXES = (".txt", ".vec", ".gz", ".zip", ".bin", ".json", ".safetensors")
_MODEL_SUFFIXES = (".json", ".txt", ".model", ".spm", ".safetensors", ".h5")
_TIMEOUT_SECONDS = 10


def model_folder(name: str, setting: str | None, with_weights: bool = True) -> Path:
    """Returns the folder that holds the model `name`, which it downloads if need be.

    A hub model's name may end in `@revision`. Errors blame `setting`, unless that is None. Without
    its weights a model is a small download, which is enough to tell whether kmatch can run it.
    """
    if folder := local_folder(name):
        return folder
    repository, _, revision = hub_name(name).partition("@")
    require_hub_name(name, setting)
    if _PRESET_NAME.fullmatch(name) and (folder := _preset_folder(name, setting)):
        return folder
    cached = _cached(repository, revision or None, with_weights)
    if cached and (revision or _is_listed(repository)):
        return cached
    try:
        return _download(repository, revision or None, setting, with_weights)
    except UserError:
        if cached:
            return cached
        raise


def revision_of(name: str) -> str | None:
    """Returns the commit at which the hub model `name` is cached, or None for any other model."""
    if Path(name).expanduser().exists():
        return None
    repository, _, revision = hub_name(name).partition("@")
    cached = _cached(repository, revision or None)
    return cached.name if cached else None


def at_revision(name: str, revision: str | None) -> str:
    """Returns the name of a hub model, pinned to `revision` if there is one."""
    return f"{name.partition('@')[0]}@{revision}" if revision else name


def require_hub_name(name: str, setting: str | None) -> None:
    """Refuses a name that no hub model can have, and which is therefore a mistyped path."""
    repository = hub_name(name).partition("@")[0]
    if not _HUB_NAME.fullmatch(repository) or repository.endswith(_FILE_SUFFIXES):
        found = "is a file, not a model's folder" if Path(name).is_file() else "does not exist"
        raise _error(
            setting,
            f"{name} {found}. Check the path, or name a hub model such as "
            "sentence-transformers/all-MiniLM-L6-v2.",
        )


def subject_of(name: str, setting: str | None) -> str:
    """Returns how a message names a model: as the value of `setting`, or else by itself."""
    return f"`{setting}={name}`" if setting else name


def _error(setting: str | None, problem: str) -> UserError:
    return UserError(f"`{setting}`: {problem}" if setting else problem)


def local_folder(name: str) -> Path | None:
    """Returns the folder at the path `name`, or None if there is none."""
    folder = Path(name).expanduser()
    return folder if name and folder.is_dir() else None


def trained_run(name: str) -> Run | None:
    """Returns the trained run at the path `name`, or None if there is none.

    A run that starts from an earlier one names it in place of a backbone or of embeddings.
    """
    folder = local_folder(name)
    return Run(folder) if folder and Run(folder).best_checkpoint.is_file() else None


def hub_name(name: str) -> str:
    return name.removeprefix("hf://")


def _preset_folder(name: str, setting: str | None) -> Path | None:
    """Downloads a keras-hub preset from Kaggle. Returns None if no preset has that name."""
    import kagglehub
    from keras_hub import models  # This imports TensorFlow.

    if name not in models.Backbone.presets:
        return None
    if setting == "embeddings":
        raise _error(setting, f"{name} is a keras-hub preset, which only `backbone` takes.")
    if not any(name in getattr(models, backbone).presets for backbone in PRESETS):
        raise _error(
            setting,
            f"{name} is a keras-hub preset of another family than kmatch supports. "
            "Choose one of BERT, DistilBERT or XLM-R, such as bert_base_en_uncased.",
        )
    handle = models.Backbone.presets[name]["kaggle_handle"].removeprefix("kaggle://")
    try:
        return Path(kagglehub.model_download(handle))
    except Exception as error:  # Kaggle's client passes on the errors of other libraries.
        raise _error(
            setting,
            f"{name} is not cached and could not be downloaded from Kaggle "
            f"({type(error).__name__}). Connect to the network, or pass a local folder.",
        ) from None


def _files(with_weights: bool) -> list[str]:
    return _SETTINGS_FILES + _WEIGHTS_FILES * with_weights


def _cached(repository: str, revision: str | None, with_weights: bool = True) -> Path | None:
    """Returns a hub model's folder in the cache, or None if what is asked for is not there."""
    import huggingface_hub  # It is slow to import, and most commands never need it.

    with contextlib.suppress(OSError, ValueError):
        folder = Path(
            huggingface_hub.snapshot_download(
                repository,
                revision=revision,
                allow_patterns=_files(with_weights),
                local_files_only=True,
            )
        )
        if any(_WEIGHTS.fullmatch(path.name) for path in folder.iterdir()):
            return folder
        if not with_weights and (folder / "config.json").exists():
            return folder
    return None


def _is_listed(repository: str) -> bool:
    """Returns whether the cache has the model's list of files, and so knows that none is missing.

    Without the list, files may be missing: transformers caches a sentence-transformers model
    without its pooling settings.
    """
    import huggingface_hub

    try:
        return bool(huggingface_hub.get_cached_repo_tree(repository))
    except huggingface_hub.errors.CachedRepoTreeNotFoundError:
        return False


def _download(
    repository: str, revision: str | None, setting: str | None, with_weights: bool
) -> Path:
    import huggingface_hub
    from huggingface_hub import errors

    try:
        # This request comes first because it takes a timeout, which a download's does not.
        info = huggingface_hub.model_info(repository, revision=revision, timeout=_TIMEOUT_SECONDS)
        if any(_WEIGHTS.fullmatch(file.rfilename) for file in info.siblings or []):
            download = huggingface_hub.snapshot_download
            return Path(
                download(repository, revision=revision, allow_patterns=_files(with_weights))
            )
    except Exception as error:  # The hub's client passes on the errors of its HTTP library.
        status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
        if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            raise _error(
                setting,
                f"{repository} is neither a local path nor a hub model that you can "
                "read. Check the spelling; for a private model, run `hf auth login`.",
            ) from None
        others = ", a word-vector file or `embeddings=random`" if setting == "embeddings" else ""
        raise _error(
            setting,
            f"{repository} is not cached and could not be downloaded "
            f"({type(error).__name__}). Connect to the network, or pass a local folder{others}.",
        ) from None
    raise _error(
        setting,
        f"{repository} has no model.safetensors and is no keras-hub preset, and kmatch "
        "loads nothing else. Save it with transformers' save_pretrained, and pass that folder.",
    )


def model_identity(name: str) -> str:
    """Returns a hub model's name, or a digest of a local model, which moving it does not change."""
    if run := trained_run(name):
        return cache.content_digest(run.best_checkpoint)
    folder = local_folder(name)
    if folder is None:
        return hub_name(name)
    # Only the model's files count, as the folder may also hold other checkpoints, or the run.
    paths = [*folder.glob("*"), *folder.glob("[0-9]_*/*"), *folder.glob("assets/tokenizer/*")]
    return artifacts.fingerprint(
        {
            path.relative_to(folder).as_posix(): cache.content_digest(path)
            for path in paths
            if path.suffix in _MODEL_SUFFIXES and path.is_file()
        }
    )
