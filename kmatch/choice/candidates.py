"""The pretrained networks that train may try, and which of them suit the data and the flags."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from kmatch.backbones.backbone import read_backbone
from kmatch.data.languages import Languages
from kmatch.settings.matchers import MINILM, MULTILINGUAL_MINILM, NETWORKS, TransformerSettings
from kmatch.settings.run import names
from kmatch.tasks import Ranking, Task

Flags = dict[str, Any]
_MOST_TOKENS = 256  # A cross-encoder's cost grows with the square of a pair's length.
_GRANITE = "ibm-granite/granite-embedding"
_FINE_TUNING_ONLY = ("loss", "list_size", "regularizer")


@dataclasses.dataclass(frozen=True)
class Network:
    """A backbone, and what it is good for.

    Attributes:
        role: An `encoder` embeds texts, a `reranker` scores relevance, and `nli` judges entailment.
        least_effort: The network is tried at this effort and above.
        suits_documents: Whether it is also tried at normal effort if the second texts are long.
    """

    backbone: str
    role: str
    is_multilingual: bool = False
    least_effort: str = "quick"
    suits_documents: bool = False

    @property
    def name(self) -> str:
        return self.backbone.rstrip("/").rpartition("/")[2]

    @property
    def matcher(self) -> str:
        return "sbert" if self.role == "encoder" else "bert"

    def flags(self, task: Task, fine_tuned: bool) -> Flags:
        """Returns the flags for this network as it comes, or to fine-tune it for `task`."""
        flags: Flags = {"matcher": self.matcher, "backbone": self.backbone}
        if self.role != "encoder":
            flags["max_length"] = min(_MOST_TOKENS, read_backbone(self.backbone).max_length)
        elif task.num_outputs == 1 or not fine_tuned:
            flags["head"] = "cosine"
        if not fine_tuned:
            return flags | {"max_steps": 0}
        is_ranking = isinstance(task, Ranking)
        if self.role == "reranker":  # It has more to unlearn for any other task than its own.
            flags["learning_rate"] = 3e-5 if is_ranking else 6e-5
        return flags | ({"loss": "listwise"} if is_ranking else {})


NETWORK_LIST = (
    Network(MINILM, "encoder"),
    Network("cross-encoder/ms-marco-MiniLM-L6-v2", "reranker"),
    Network("cross-encoder/nli-deberta-v3-xsmall", "nli"),
    Network("cross-encoder/ms-marco-MiniLM-L12-v2", "reranker", least_effort="thorough"),
    Network("cross-encoder/nli-deberta-v3-small", "nli", least_effort="thorough"),
    Network(f"{_GRANITE}-small-english-r2", "encoder", False, "thorough", suits_documents=True),
    Network("sentence-transformers/all-mpnet-base-v2", "encoder", least_effort="thorough"),
    Network(MULTILINGUAL_MINILM, "encoder", is_multilingual=True),
    Network("cross-encoder/mmarco-mMiniLMv2-L12-H384-v1", "reranker", is_multilingual=True),
    Network(f"{_GRANITE}-97m-multilingual-r2", "encoder", True, "thorough", suits_documents=True),
)


def leaves_a_choice(given: Mapping[str, Any]) -> bool:
    """Whether these flags leave the model open. A flag that only a word matcher has settles it."""
    settling = {"matcher", "teacher", "init_from", "unlabelled_file", "coordinator"}
    for settings in NETWORKS.values():
        settling |= set(names(settings)) - _transformer_flags()
    return not settling & given.keys()


def allows_lexical(given: Mapping[str, Any]) -> bool:
    """Whether the flags leave room for a model with no network."""
    needs_network = {*_FINE_TUNING_ONLY, "backbone", "head", "pooling"} & given.keys()
    return not needs_network and given.get("blend") is not False


def suitable_networks(
    task: Task,
    languages: Languages,
    efforts: tuple[str, ...],
    given: Mapping[str, Any],
    has_documents: bool = False,
) -> list[Network]:
    """Returns the networks to try, with the likeliest to be worth their cost first.

    `efforts` lists the effort that was asked for and those below it. `has_documents` says that
    the second texts are paragraphs or longer.
    """
    if backbone := given.get("backbone"):
        labels = [label.casefold() for label in read_backbone(backbone).head_labels]
        role = "nli" if "entailment" in labels else "reranker" if labels else "encoder"
        networks = [Network(backbone, role)]
    else:
        networks = [
            network
            for network in NETWORK_LIST
            if network.is_multilingual == languages.needs_multilingual
            and ("normal" if has_documents and network.suits_documents else network.least_effort)
            in efforts
            and _suits(network, task, efforts[-1])
        ]
        if task.num_outputs > 1:
            networks.sort(key=lambda network: network.role != "nli")
    own_flags = given.keys() & _transformer_flags()
    if given.get("loss") == "in_batch":
        own_flags |= {"head"}
    return [network for network in networks if own_flags <= set(names(NETWORKS[network.matcher]))]


def _suits(network: Network, task: Task, effort: str) -> bool:
    has_many_classes = task.num_outputs > 1
    if network.role == "nli":
        return has_many_classes or not (isinstance(task, Ranking) or effort == "quick")
    if has_many_classes and network.least_effort == "thorough" and not network.is_multilingual:
        return False  # With three or more classes, the extra work goes to entailment models.
    # A reranker has no head for several classes, but no multilingual network has one either.
    return network.role == "encoder" or not has_many_classes or network.is_multilingual


def _transformer_flags() -> set[str]:
    transformers = (each for each in NETWORKS.values() if issubclass(each, TransformerSettings))
    return {name for settings in transformers for name in names(settings)}
