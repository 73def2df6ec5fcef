"""Makes tiny random checkpoints, and says what sentence-transformers makes of any model.

It runs in a Python of its own, which has torch. Each line of its input is a JSON request, which
names a function below and its arguments, and it answers each with a line.
"""

import contextlib
import json
import string
import sys
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

LETTERS = string.ascii_lowercase
SIZES = {"vocab_size": 300, "max_position_embeddings": 260}
BERT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
BERT |= {"intermediate_size": 24, **SIZES}
ROBERTA = {"type_vocab_size": 1, "layer_norm_eps": 1e-5, **BERT}
DEBERTA = {"relative_attention": True, "share_att_key": True, "pos_att_type": ["p2c", "c2p"]}
DEBERTA |= {"position_biased_input": False, "norm_rel_ebd": "layer_norm", "position_buckets": 16}
MODERN = {"pad_token_id": 0, "local_attention": 8, "num_hidden_layers": 3}
CONFIGS = {
    "bert": BERT,
    "deberta-v2": BERT | DEBERTA | {"pooler_hidden_size": 16},
    "distilbert": {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24, **SIZES},
    "electra": {"embedding_size": 16, **BERT},
    "modernbert": BERT | MODERN | {"global_attn_every_n_layers": 2},
    "mpnet": BERT,
    "roberta": ROBERTA,
    "xlm-roberta": ROBERTA,
}
CLASSES = {
    "bare": transformers.AutoModel,
    "masked_lm": transformers.AutoModelForMaskedLM,
    "classifier": transformers.AutoModelForSequenceClassification,
}


def tiny_tokenizer(family, character_map):
    opening, pieces = ["<s>", "<pad>", "</s>", "<unk>"], ["▁", *LETTERS]
    if family in ("roberta", "modernbert"):
        tokens = [*opening, *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "th", "<mask>"]
        ids = {token: index for index, token in enumerate(tokens)}
        return transformers.RobertaTokenizer(vocab=ids, merges=[("t", "h")])
    if family in ("xlm-roberta", "deberta-v2"):
        kind = transformers.XLMRobertaTokenizer
        if family == "deberta-v2":
            kind, opening = transformers.DebertaV2Tokenizer, ["[PAD]", "[CLS]", "[SEP]", "[UNK]"]
        vocab = [(token, 0.0) for token in opening] + [(piece, -1.0) for piece in pieces]
        return kind(vocab=vocab, _spm_precompiled_charsmap=Path(character_map).read_bytes())
    kind = {"distilbert": transformers.DistilBertTokenizer, "mpnet": transformers.MPNetTokenizer}
    opening = [*opening, "[UNK]"] if family == "mpnet" else ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    tokens = [*opening, *LETTERS, *string.punctuation, *(f"##{c}" for c in LETTERS)]
    return kind.get(family, transformers.BertTokenizer)(vocab={t: i for i, t in enumerate(tokens)})


def randomize(model):
    for name, weight in model.named_parameters():
        # Small tables make the epsilon count, and large kernels the activation's exact form.
        spread = 0.002 if name.endswith("_embeddings.weight") else 0.4
        weight.normal_(float(name.lower().endswith("norm.weight")), spread)
    return model


def make(folder, character_map, family, kind="bare", tokenizer=None, chain=None, **options):
    """Writes a checkpoint. With a `chain` of settings, sentence-transformers modules follow."""
    torch.manual_seed(0)
    dtype, shard = options.pop("dtype", "float32"), options.pop("shard", "1GB")
    config = transformers.AutoConfig.for_model(family, **CONFIGS[family] | options)
    model = randomize(CLASSES[kind].from_config(config))
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard)
    words = tiny_tokenizer(tokenizer or family, character_map)
    words.model_max_length = 256
    words.save_pretrained(folder)
    if chain is None:
        return
    scores = chain.pop("scores", 0)
    steps = [modules.Pooling(16, "cls"), modules.Dense(16, 12, False, torch.nn.GELU())]
    last = modules.Dense(12, scores, True, None, module_output_name="scores") if scores else None
    steps += [modules.LayerNorm(12), last or modules.Dense(12, 10)]
    steps += [modules.Normalize()] * chain.pop("normalize", False)
    steps = [modules.Transformer(folder), *map(randomize, steps)]
    (CrossEncoder if scores else SentenceTransformer)(modules=steps, **chain).save(folder)


def score(name, pairs, reads_pairs):
    """Returns a cross-encoder's logits, or an encoder's embeddings and their similarities."""
    options = {"model_kwargs": {"dtype": torch.float32}}
    if reads_pairs:
        model = CrossEncoder(name, activation_fn=torch.nn.Identity(), **options)
        return {"logits": model.predict(pairs, batch_size=1).reshape(len(pairs), -1).tolist()}
    model, (a, b) = SentenceTransformer(name, **options), map(list, zip(*pairs, strict=True))
    u, v = model.encode_query(a, batch_size=1), model.encode_document(b, batch_size=1)
    return {"a": u.tolist(), "b": v.tolist(), "score": model.similarity_pairwise(u, v).tolist()}


def follow_readme(folder, pairs):
    """Runs the code in an export's README on these pairs, and returns its `scores`."""
    code = Path(folder, "README.md").read_text().split("```python")[1].split("```")[0]
    [example] = [line for line in code.splitlines() if line.startswith("texts_a")]
    names = dict(zip(("texts_a", "texts_b"), map(list, zip(*pairs, strict=True)), strict=True))
    with contextlib.chdir(folder):
        exec(code.replace(example, ""), names)
    return np.asarray(names["scores"]).tolist()


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    for line in sys.stdin:
        request = json.loads(line)
        with torch.no_grad(), contextlib.redirect_stdout(sys.stderr):
            try:
                answer = {"result": globals()[request.pop("do")](**request)}
            except Exception as error:
                answer = {"error": repr(error)}
        print(json.dumps(answer), flush=True)
