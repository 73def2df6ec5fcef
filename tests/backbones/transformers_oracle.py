"""Writes tiny random checkpoints, and what transformers makes of them, into a folder.

Runs in an interpreter of its own that has torch and transformers: `python THIS_FILE FOLDER`.
FOLDER/request.json gives the text pairs, the checkpoints to make and the hub models to score.
"""

import json
import string
import sys
from pathlib import Path

import torch
import transformers

LETTERS = string.ascii_lowercase
SIZES = {"vocab_size": 64, "max_position_embeddings": 34}
BERT_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
BERT_SIZES |= {"intermediate_size": 24, **SIZES}
ROBERTA_SIZES = {"type_vocab_size": 1, "layer_norm_eps": 1e-5, **BERT_SIZES}
CONFIGS = {
    "bert": BERT_SIZES,
    "distilbert": {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24, **SIZES},
    "electra": {"embedding_size": 16, **BERT_SIZES},
    "roberta": ROBERTA_SIZES,
    "xlm-roberta": ROBERTA_SIZES,
}
CLASSES = {
    "bare": transformers.AutoModel,
    "masked_lm": transformers.AutoModelForMaskedLM,
    "classifier": transformers.AutoModelForSequenceClassification,
}


def tiny_tokenizer(name):
    if name == "roberta":
        pieces = ["<s>", "<pad>", "</s>", "<unk>", "Ġ", *LETTERS, "<mask>"]
        return transformers.RobertaTokenizer(vocab={piece: i for i, piece in enumerate(pieces)})
    if name == "xlm-roberta":
        pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *LETTERS, "<mask>"]
        return transformers.XLMRobertaTokenizer(vocab=[(piece, -1.0) for piece in pieces])
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *LETTERS, *(f"##{c}" for c in LETTERS)]
    kind = transformers.DistilBertTokenizer if name == "distilbert" else transformers.BertTokenizer
    return kind(vocab={token: index for index, token in enumerate(tokens)})


def write_checkpoint(folder, family, kind, tokenizer=None, dtype="float32", shard="1GB", **options):
    config = transformers.AutoConfig.for_model(family, **CONFIGS[family] | options)
    model = CLASSES[kind].from_config(config)
    for name, weight in model.named_parameters():
        # Small tables make the epsilon count, and large kernels the activation's exact form.
        spread = 0.002 if name.endswith("_embeddings.weight") else 0.4
        weight.normal_(float(name.lower().endswith("norm.weight")), spread)
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard)
    tiny_tokenizer(tokenizer or family).save_pretrained(folder)


def score(source, kind, pairs, max_length):
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    model = CLASSES["classifier" if kind == "classifier" else "bare"]
    model = model.from_pretrained(source, dtype=torch.float32).eval()
    sides = [list(side) for side in zip(*pairs, strict=True)]

    def run(*texts):
        options = {"padding": True, "truncation": True, "max_length": max_length}
        inputs = tokenizer(*texts, **options, return_tensors="pt")
        return model(**inputs), inputs["attention_mask"][..., None]

    result = {
        "ids": [tokenizer(side, add_special_tokens=False)["input_ids"] for side in sides],
        "start": tokenizer.cls_token_id,
        "end": tokenizer.sep_token_id,
    }
    if kind == "classifier":
        return result | {"logits": run(*sides)[0].logits.tolist()}
    outputs, mask = run(sides[0])
    states = outputs.last_hidden_state
    means = (states * mask).sum(1) / mask.sum(1)
    return result | {"mean": means.tolist(), "cls": states[:, 0].tolist()}


@torch.no_grad()
def main(folder):
    torch.manual_seed(0)
    request = json.loads((folder / "request.json").read_text())
    inputs, results = (request["pairs"], request["max_length"]), {}
    for name, recipe in request["tiny"].items():
        write_checkpoint(folder / name, **recipe)
        results[name] = score(folder / name, recipe["kind"], *inputs)
    for name, kind in request["hub"].items():
        results[name] = score(name, kind, *inputs)
    (folder / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
