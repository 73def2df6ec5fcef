"""A backbone's weights, under the names and in the shapes of `TransformerEncoder` and its head."""

import contextlib

import numpy as np
import safetensors

from kmatch.backbones.backbone import Backbone
from kmatch.errors import UserError

Weights = dict[str, np.ndarray]

# Our layer: its name in BERT, ELECTRA and RoBERTa, in DistilBERT, and in keras-hub.
_BLOCK_LAYERS = {
    "query": ("attention.self.query", "attention.q_lin", "query"),
    "key": ("attention.self.key", "attention.k_lin", "key"),
    "value": ("attention.self.value", "attention.v_lin", "value"),
    "attention_output": ("attention.output.dense", "attention.out_lin", "attention_output"),
    "attention_norm": ("attention.output.LayerNorm", "sa_layer_norm", "self_attention_layer_norm"),
    "expansion": ("intermediate.dense", "ffn.lin1", "feedforward_intermediate_dense"),
    "contraction": ("output.dense", "ffn.lin2", "feedforward_output_dense"),
    "output_norm": ("output.LayerNorm", "output_layer_norm", "feedforward_layer_norm"),
}
_HEAD_LAYERS = {
    "bert": {"pooler": "pooler.dense", "logits": "classifier"},
    "distilbert": {"pooler": "pre_classifier", "logits": "classifier"},
    "electra": {"pooler": "classifier.dense", "logits": "classifier.out_proj"},
    "roberta": {"pooler": "classifier.dense", "logits": "classifier.out_proj"},
}


def read_weights(backbone: Backbone) -> Weights:
    """Those of the encoder and, where the backbone has them, of `pooler` and `logits`."""
    try:
        weights = _from_preset(backbone) if backbone.preset_class else _from_checkpoint(backbone)
    except (KeyError, ValueError, FileNotFoundError, safetensors.SafetensorError) as error:
        raise UserError(
            f"`backbone`: the weights in {backbone.folder} are missing or damaged ({error}). "
            "kmatch reads model.safetensors, or a keras-hub preset's model.weights.h5."
        ) from None
    for index in range(backbone.encoder["num_layers"]):
        block = f"encoder/block_{index}"
        for kind in ("kernel", "bias"):
            parts = [weights.pop(f"{block}/{name}/{kind}") for name in ("query", "key", "value")]
            weights[f"{block}/query_key_value/{kind}"] = np.concatenate(parts, axis=-1)
    return weights


def _from_checkpoint(backbone: Backbone) -> Weights:
    """keras-hub's converters drop trained heads, and fail on a BERT with no pooler or a bare
    DistilBERT, which is how sentence-transformers saves one. So we read the tensors directly."""
    stored = _read_safetensors(backbone)
    positions = stored["embeddings.position_embeddings.weight"][
        -backbone.encoder["max_positions"] :
    ]
    weights = {"encoder/tokens/embeddings": stored["embeddings.word_embeddings.weight"]}
    segments = stored.get("embeddings.token_type_embeddings.weight")
    if backbone.encoder["num_segments"]:
        weights["encoder/segments/embeddings"] = stored["embeddings.token_type_embeddings.weight"]
    elif segments is not None:
        positions = positions + segments[0]  # Every token is in the first segment.
    weights["encoder/positions/embeddings"] = positions

    layers = {"encoder/norm": "embeddings.LayerNorm"}
    for index in range(backbone.encoder["num_layers"]):
        for ours, (bert, distilbert, _) in _BLOCK_LAYERS.items():
            layers[f"encoder/block_{index}/{ours}"] = (
                f"transformer.layer.{index}.{distilbert}"
                if backbone.family == "distilbert"
                else f"encoder.layer.{index}.{bert}"
            )
    for ours, theirs in _HEAD_LAYERS[backbone.family].items():
        if backbone.head_labels or (ours == "pooler" and f"{theirs}.weight" in stored):
            layers[ours] = theirs
    for ours, theirs in layers.items():
        weights |= _layer(ours, stored[f"{theirs}.weight"].T, stored[f"{theirs}.bias"])
    return weights


def _read_safetensors(backbone: Backbone) -> Weights:
    stored = {}
    whole = backbone.folder / "model.safetensors"
    for path in [whole] if whole.exists() else backbone.folder.glob("model-*.safetensors"):
        with safetensors.safe_open(path, "numpy") as file:
            for key in file.keys():  # noqa: SIM118, it is not iterable
                name = key.replace(".gamma", ".weight").replace(".beta", ".bias")
                if name.partition(".")[0] in _HEAD_LAYERS:  # The name of a family.
                    name = name.partition(".")[2]
                stored[name] = file.get_tensor(key).astype("float32", copy=False)
    return stored


def _from_preset(backbone: Backbone) -> Weights:
    import keras_hub  # Slow to import, and only presets need it.

    # Built from plain sizes, since `from_preset` would import whatever the config names.
    config = backbone.encoder
    sizes = ("vocabulary_size", "num_layers", "num_heads", "hidden_dim", "intermediate_dim")
    model = getattr(keras_hub.models, str(backbone.preset_class))(
        **{name: config[name] for name in sizes},
        **({"num_segments": config["num_segments"]} if backbone.family == "bert" else {}),
        max_sequence_length=config["max_positions"],
        dtype="float32",
    )
    shards = backbone.folder / "model.weights.json"
    model.load_weights(shards if shards.exists() else backbone.folder / "model.weights.h5")

    def find(layer: object, name: str) -> list[np.ndarray]:
        return [w.numpy() for w in layer.weights if w.path.split("/")[-2] == name]  # type: ignore[attr-defined]

    weights = _layer("encoder/norm", *find(model, "embeddings_layer_norm"))
    for table in ("token", "position", "segment"):
        with contextlib.suppress(IndexError):
            weights[f"encoder/{table}s/embeddings"] = find(model, f"{table}_embedding")[0]
    for index, block in enumerate(model.transformer_layers):
        for ours, (_, _, theirs) in _BLOCK_LAYERS.items():
            weights |= _layer(f"encoder/block_{index}/{ours}", *find(block, theirs))
    if pooler := find(model, "pooled_dense"):
        weights |= _layer("pooler", *pooler)
    return weights


def _layer(name: str, weight: np.ndarray, bias: np.ndarray) -> Weights:
    if name.endswith("norm"):
        return {f"{name}/gamma": weight, f"{name}/beta": bias}
    # keras-hub keeps an axis for the heads.
    return {f"{name}/kernel": weight.reshape(-1, bias.size), f"{name}/bias": bias.ravel()}
