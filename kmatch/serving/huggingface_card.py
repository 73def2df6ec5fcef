"""Writing the README of a Hugging Face export, which shows how to get kmatch's scores from it."""

from pathlib import Path

from kmatch.backbones import hub
from kmatch.backbones.backbone import Backbone
from kmatch.backbones.family import Json
from kmatch.formats.markdown import escaped
from kmatch.storage.exports import HUGGINGFACE_HEAD
from kmatch.tasks import Classification, Task

_CARD = """\
---
library_name: sentence-transformers
pipeline_tag: {tag}
---

# {name}

This is {backbone}, {trained} for {task}. That model's licence applies.
It reads up to {max_length} tokens, as in training.
{verdict}
Run this in the folder:

```python
{imports}

texts_a, texts_b = ["How do I reset my password?"], ["Use the link on the sign-in page."]
{code}
```

{meaning}
"""
_NOT_TUNED = "with the weights that this run started from, which kmatch only calibrated"
_CROSS_ENCODER = """\
model = CrossEncoder(".")
scores = model.predict(list(zip(texts_a, texts_b)))"""
_ENCODER = """\
model = SentenceTransformer(".")
u, v = model.encode_query(texts_a), model.encode_document(texts_b)
features = {features}
head = np.load("{file}")  # kmatch's last layer, which search does not need.
scores = (features @ head["kernel"] + head["bias"]){column}"""


def describe(
    folder: Path, backbone: Backbone, network: Json, task: Task, step: int, verdict: str
) -> str:
    """Returns the README of a network with these constructor arguments. It names no folders."""
    tag, code = "text-ranking", _CROSS_ENCODER
    imports = "from sentence_transformers import CrossEncoder"
    if head := network.get("head"):
        tag = "sentence-similarity"
        imports = "import numpy as np\nfrom sentence_transformers import SentenceTransformer"
        features = "model.similarity_pairwise(u, v).numpy()[:, None]"
        code = _ENCODER.format(
            features="np.hstack([u, v, abs(u - v)])" if head == "concat" else features,
            file=HUGGINGFACE_HEAD,
            column="[:, 0]" * (task.num_outputs == 1),
        )
    name = hub.hub_name(backbone.name).partition("@")[0]
    return _CARD.format(
        tag=tag,
        name=escaped(folder.resolve().name),
        backbone=escaped(Path(name).resolve().name if hub.local_folder(name) else name),
        trained="fine-tuned with kmatch" if step else _NOT_TUNED,
        task=task.name,
        max_length=network["max_length"],
        verdict=f"\n{verdict}\n" if verdict else "",
        imports=imports,
        code=code,
        meaning=_meaning(task, "the network's own" if verdict else "kmatch's"),
    )


def _meaning(task: Task, whose: str) -> str:
    if not isinstance(task, Classification):
        return f"These are {whose} scores: the higher, the better the match."
    if task.num_outputs > 1:
        classes = escaped(", ".join(task.classes))
        return f"There is a logit for each of {classes}. Their softmax is {whose} probabilities."
    return (
        f"These are {whose} scores, the log-odds of {escaped(str(task.positive_label))}. "
        f"A pair has that label from {task.threshold or 0:.4g} up."
    )
