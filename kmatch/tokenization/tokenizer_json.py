"""This module reads the parts of a `tokenizer.json` that every kind of tokenizer has."""

from collections.abc import Mapping

from kmatch.backbones.family import Json, Unsupported


def steps_of(stage: Json | None, key: str) -> dict[str, Json]:
    """Returns the steps of one stage, such as the normalizer, keyed by their type."""
    return {step["type"]: step for step in stage.get(key, [stage])} if stage else {}


def in_order(ids: dict[str, int]) -> list[str]:
    """Returns the tokens in the order of their ids, with "" for an id that has none."""
    by_id = {index: token for token, index in ids.items()}
    return [by_id.get(i, "") for i in range(max(by_id) + 1)]


def framing_of(description: Json, ids: Mapping[str, int]) -> Json:
    """Returns the `prefix`, `suffix` and `separator` that go around texts, by default RoBERTa's."""
    template = steps_of(description.get("post_processor"), "processors").get("TemplateProcessing")
    runs: list[tuple[int, ...]] = [()]  # These are the special ids before, between and after texts.
    if template:
        for item in template["pair"]:
            if "Sequence" in item:
                runs.append(())
            else:
                runs[-1] += tuple(template["special_tokens"][item["SpecialToken"]["id"]]["ids"])
    elif "<s>" in ids and "</s>" in ids:
        runs = [(ids["<s>"],), (ids["</s>"],) * 2, (ids["</s>"],)]
    if len(runs) != 3 or not all(runs) or runs[1][: len(runs[2])] != runs[2]:
        raise Unsupported("a tokenizer that does not put special tokens around each text")
    return {"prefix": runs[0], "suffix": runs[2], "separator": runs[1][len(runs[2]) :]}
