"""Loading a checkpoint keeps its head and pooling, and refuses what kmatch cannot reproduce."""

import contextlib
import json

import numpy as np
import pytest
import safetensors.numpy

from kmatch.backbones.backbone import read_backbone
from kmatch.data.pairs import LabelSchema
from tests.support import oracles
from tests.support.models import assert_close, packed, random_texts, to_numpy
from tests.support.refusals import refused

A, B = random_texts([3, 5, 1]), random_texts([4, 2, 6], seed=1)
CONFIG = {
    "model_type": "bert",
    "vocab_size": 30,
    "max_position_embeddings": 40,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "hidden_size": 8,
    "intermediate_size": 8,
    "hidden_dropout_prob": 0.1,
    "attention_probs_dropout_prob": 0.1,
}
HEAD_BIASES = np.array([1, 10, 100], "float32")


def write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


@pytest.fixture
def checkpoint(tmp_path):
    """Writes a BERT whose head, if it has labels, gives `HEAD_BIASES` for every pair."""

    def write(labels=(), modules=(), pooling=None, **config):
        tables = {"word": 30, "position": 40, "token_type": 2}
        shapes = {f"embeddings.{name}_embeddings.weight": (n, 8) for name, n in tables.items()}
        block = [f"attention.self.{part}" for part in ("query", "key", "value")]
        block += ["intermediate.dense", "attention.output.dense", "output.dense"]
        block += ["attention.output.LayerNorm", "output.LayerNorm"]
        for name in [
            "embeddings.LayerNorm",
            "pooler.dense",
            *(f"encoder.layer.0.{n}" for n in block),
        ]:
            shapes |= {f"{name}.weight": (8,) if "Norm" in name else (8, 8), f"{name}.bias": (8,)}
        random = np.random.default_rng(0)
        weights = {name: random.standard_normal(shape, "float32") for name, shape in shapes.items()}
        if labels:
            weights["classifier.weight"] = np.zeros((len(labels), 8), "float32")
            weights["classifier.bias"] = HEAD_BIASES[: len(labels)]
            config["architectures"] = ["BertForSequenceClassification"]
            config["id2label"] = dict(enumerate(labels))
        safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
        write_json(tmp_path / "config.json", CONFIG | config)
        if pooling:
            write_json(tmp_path / "Pooling" / "config.json", pooling)
            modules = ["Transformer", "Pooling", *modules]
        listed = [
            {"type": f"sentence_transformers.models.{m}", "path": m * (m != "Transformer")}
            for m in modules
        ]
        write_json(tmp_path / "modules.json", listed)
        return tmp_path

    return write


def classes(*labels, positive=None):
    return LabelSchema("classification", labels, positive)


NLI = classes("contradiction", "entailment", "neutral", positive="entailment")


@pytest.mark.parametrize(
    ("theirs", "schema", "logits"),
    [
        (("ENTAILMENT", "NEUTRAL", "CONTRADICTION"), NLI, [100, 1, 10]),
        (("LABEL_0", "LABEL_1", "LABEL_2"), classes("0", "1", "2"), [1, 10, 100]),
        (("same", "other"), classes("other", "same", positive="same"), [1 - 10]),
        (("LABEL_0", "LABEL_1"), classes("no", "yes", positive="yes"), [10 - 1]),
        (("LABEL_0", "LABEL_1"), classes("0", "1", positive="0"), [1 - 10]),
        (("LABEL_0", "LABEL_1"), LabelSchema("ranking"), [10 - 1]),
        (("LABEL_0",), LabelSchema("regression"), [1]),
        # These say nothing of our labels, so the head is new.
        (("LABEL_0", "LABEL_1", "LABEL_2"), NLI, [0, 0, 0]),
        (("LABEL_0",), NLI, [0, 0, 0]),
        (("negative", "positive"), LabelSchema("ranking"), [0]),
        ((), LabelSchema("ranking"), [0]),
    ],
)
def test_a_trained_head_is_kept_in_our_order_of_classes(checkpoint, load, theirs, schema, logits):
    matcher = load("bert", checkpoint(theirs), schema=schema)
    assert_close(
        matcher(packed(matcher, A, B))["logits"],
        np.array([logits] * 3),
        tolerance=0.01 if any(logits) else 0.3,
    )


@pytest.mark.parametrize(
    ("pooling", "modules", "expected"),
    [
        (None, [], ("mean", False)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, [], ("cls", False)),
        ({"pooling_mode": "max"}, ["Normalize"], ("max", True)),
    ],
)
def test_sbert_pools_as_its_checkpoint_does(checkpoint, load, pooling, modules, expected):
    matcher = load("sbert", checkpoint(pooling=pooling, modules=modules))
    assert (matcher.pooling, matcher.normalize) == expected


def test_the_papers_sbert_starts_by_favouring_the_positive_class_at_high_cosines(checkpoint, load):
    folder = checkpoint(pooling={"pooling_mode": "mean"})
    assert load("sbert", folder, schema=NLI).head == "concat"
    matcher = load("sbert", folder, schema=NLI, pooling="cls", head="cosine")
    assert matcher.pooling == "cls"
    assert list(np.argmax(matcher(packed(matcher, A, A))["logits"], axis=1)) == [1, 1, 1]
    assert set(np.argmax(matcher.logits(np.linspace([0], [1], 9)), axis=1)) == {0, 1, 2}


def test_sbert_starts_regression_from_the_cosine_itself(checkpoint, load):
    matcher = load("sbert", checkpoint(), schema=LabelSchema("regression"))
    outputs = to_numpy(matcher(packed(matcher, A, B)))
    cosines = list(map(oracles.cosine, outputs["features_a"], outputs["features_b"]))
    assert_close(outputs["logits"][:, 0], np.array(cosines))


def test_the_longest_text_is_the_checkpoints_own(checkpoint):
    folder = checkpoint()
    write_json(folder / "tokenizer_config.json", {"model_max_length": 1e30})
    assert read_backbone(str(folder)).max_length == 40
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 16})
    assert read_backbone(str(folder)).max_length == 16


def test_other_weight_files_in_the_folder_are_left_alone(checkpoint, load):
    folder = checkpoint()
    (folder / "model.int8.safetensors").write_text("Something else.")
    assert load("bert", folder).built


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mpnet", "relative_attention_num_buckets": 8}, "num_buckets=8"),
        ({"model_type": "deberta-v2"}, "relative_attention=None, unlike DeBERTa-v3"),
        ({"model_type": "modernbert", "rope_scaling": {"type": "yarn"}}, "yarn scaling"),
        ({"model_type": "deberta"}, "the deberta architecture"),
        ({"model_type": "electra", "embedding_size": 4}, "embeddings of another width"),
        ({"class_name": "GemmaBackbone"}, "a GemmaBackbone"),
        ({"position_embedding_type": "relative_key"}, "relative_key position embeddings"),
        ({"auto_map": {"AutoModel": "mine.Model"}}, "code of its own"),
        ({"is_decoder": True}, "is_decoder set"),
        ({"pruned_heads": {"0": [1]}}, "pruned_heads set"),
        ({"quantization_config": {"bits": 4}}, "quantization_config set"),
        ({"hidden_act": "mish"}, "the mish activation"),
        ({"modules": ["Router"]}, "a Router module"),
        ({"pooling": {"pooling_mode": "lasttoken"}}, "lasttoken pooling"),
        ({"pooling": {"pooling_mode": ["cls", "mean"]}}, "cls and mean pooling"),
        ({"model_type": "distilbert"}, "no 'n_layers' in its settings"),
        ({"intermediate_size": 9}, "differ in the shape of encoder/block_0/expansion"),
        ({"num_hidden_layers": 2}, r"missing or damaged \('encoder\.layer\.1"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(checkpoint, load, changes, message):
    with refused(f"^--backbone.*{message}"):
        load("sbert", checkpoint(**changes))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config_sentence_transformers.json", '{"similarity_fn_name": "maxsim"}', "maxsim"),
        ("model.safetensors", "Cut short", "missing or damaged"),
        ("model.safetensors", None, "reads model.safetensors"),
        ("config.json", None, "has no config.json"),
    ],
)
def test_a_missing_or_unusable_file_is_named(checkpoint, load, file, content, message):
    path = checkpoint() / file
    path.write_text(content) if content else path.unlink()
    with refused(f"^--backbone.*{message}"):
        load("sbert", path.parent)


@pytest.mark.parametrize(
    ("settings", "modules", "head"),
    [
        ({"similarity_fn_name": "dot"}, [], "dot"),
        ({"similarity_fn_name": "manhattan"}, ["Normalize"], "manhattan"),
        ({"similarity_fn_name": "dot"}, ["Normalize"], "cosine"),
        ({"similarity_fn_name": "dot", "truncate_dim": 4}, ["Normalize"], "dot"),
        ({"similarity_fn_name": None, "truncate_dim": 4}, [], "cosine"),
    ],
)
def test_the_cosine_stands_in_for_a_similarity_only_if_it_gives_the_same_order(
    checkpoint, settings, modules, head
):
    folder = checkpoint(pooling={"pooling_mode": "mean"}, modules=modules)
    write_json(folder / "config_sentence_transformers.json", settings)
    assert read_backbone(str(folder)).sentence.comparison(hidden_dim=8) == head


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("e5-small-v2", {}, ("query: ", "passage: ", "query: ")),
        ("e5-mistral", {}, ("", "", "")),
        ("model", {"prompts": {"query": "Find: ", "document": ""}}, ("Find: ", "", "")),
        ("model", {"prompts": {"query": "q ", "passage": "p "}}, ("q ", "p ", "q ")),
        ("model", {"prompts": {"any": "x "}, "default_prompt_name": "any"}, ("x ", "x ", "x ")),
    ],
)
def test_the_prompts_of_queries_documents_and_like_texts(tmp_path, name, settings, expected):
    write_json(tmp_path / name / "config.json", CONFIG)
    write_json(tmp_path / name / "config_sentence_transformers.json", settings)
    assert read_backbone(str(tmp_path / name)).sentence.prompts == expected


@pytest.mark.parametrize("activation", ["Identity", "Sigmoid", "ReLU"])
@pytest.mark.parametrize("place", ["old", "config", "own file"])
def test_a_heads_activation_is_refused_unless_it_keeps_the_order(checkpoint, activation, place):
    setting = {"activation_fn": f"torch.nn.modules.activation.{activation}"}
    configs = {
        "old": {"sbert_ce_default_activation_function": setting["activation_fn"]},
        "config": {"sentence_transformers": setting},
    }
    folder = checkpoint(["LABEL_0"], **configs.get(place, {}))
    write_json(folder / "config_sentence_transformers.json", {} if place in configs else setting)
    refusal = refused("the ReLU activation")
    with refusal if activation == "ReLU" else contextlib.nullcontext():
        read_backbone(str(folder))
