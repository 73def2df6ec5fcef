"""Writing a version's model card, which says what the model is and how to call it.

The card travels with the export, so it names files but never the folders that they were in.
"""

import json
from pathlib import Path
from typing import Any

from kmatch.backbones import hub
from kmatch.evaluation.summaries import describe_metrics, describe_results
from kmatch.formats.markdown import escaped, is_safe_as_code, quoted
from kmatch.ingestion import summary
from kmatch.ingestion.sources import SAMPLE
from kmatch.serving.server_files import EXAMPLE, IMAGE
from kmatch.settings.run import LOCATIONS
from kmatch.storage import artifacts, exports
from kmatch.storage.metadata import MatchMetadata, ModelMetadata, TrainingManifest
from kmatch.storage.run import Run
from kmatch.tasks import Classification, Regression, task_from_dict

_CARD = """\
# {name}

A kmatch `{matcher}` model for {task}, from step {step:,} of its training, in {precision}.

## Use

From the folder that holds the versions, start kmatch's server:

```sh
kmatch serve --model={name}=.
```

{other_use}

```sh
curl -d '{request}' http://localhost:8501/v1/models/{name}:predict
```

{outputs}
{faq}
## Data

{data}

## Metrics

Dev also chose the checkpoint, so its figures are on the high side.

{metrics}

## Settings

{settings}
"""

_TF_SERVING = """\
Or start TF Serving. Its REST requests fail after 30 s, unless you raise `--rest_api_timeout_in_ms`.

```sh
docker run --rm -p 127.0.0.1:8501:8501 -v "$PWD:/models/{name}:ro" {image} \\
  --model_config_file=/models/{name}/{model_config} \\
  --enable_batching --batching_parameters_file=/models/{name}/{batching_config}
```"""

_PORTABLE = "It needs no TensorFlow, only the packages in kmatch's `requirements-portable.txt`."

_FAQ = """
## Answering

```sh
curl -d '{request}' http://localhost:8501/v1/models/{name}:predict
```

- `ids`, `texts`{answers} and `scores` are those of the best {top_k:,} of {candidates:,} candidates.
  An id is a row of their file, from 0. Of candidates that share an answer, only the best is listed.
- For each query, the model scores {shortlist}.
- `answered` is {rule}.
"""


def describe(run: Run, name: str, metadata: ModelMetadata, dev_metrics: dict[str, Any]) -> str:
    """Returns the card, in Markdown, for an export of `run` that is served as `name`."""
    metrics = [f"dev: {describe_metrics(dev_metrics)}"]
    if run.is_finished and artifacts.is_artifact(run.evaluation_of("test")):
        metrics.append(describe_results(run, "test"))
    if report := metadata.get("early_exit"):
        metrics.append(report)
    configs = {"model_config": exports.MODEL_CONFIG, "batching_config": exports.BATCHING_CONFIG}
    tf_serving = _TF_SERVING.format(name=name, image=IMAGE, **configs)
    return _CARD.format(
        **metadata,
        name=name,
        other_use=_PORTABLE if metadata.get("format") == "portable" else tf_serving,
        request=json.dumps({"instances": [EXAMPLE]}),
        outputs=_bullets(_outputs(metadata)),
        faq=_faq(name, metadata["match"]) if "match" in metadata else "",
        data=_bullets(_data(run)),
        metrics=_bullets(metrics),
        settings=_settings(_flags(run.training_manifest)),
    )


def _faq(name: str, match: MatchMetadata) -> str:
    """Returns the section on the `match` signature."""
    rule = "true for any query that is not blank: there is no cut-off"
    if match["cutoff"] is not None:
        rule = f"whether the best score reaches the cut-off, {match['cutoff']:.4g}"
    request = json.dumps({"signature_name": "match", "inputs": {"query": [EXAMPLE["text_a"]]}})
    answers = ", `answers`" if match["has_answers"] else ""
    return _FAQ.format(**match, name=name, request=request, answers=answers, rule=rule)


def _outputs(metadata: ModelMetadata) -> list[str]:
    """Returns sentences that say what the inputs and the outputs mean."""
    column_a, column_b = (quoted(metadata["columns"][side]) for side in ("text_a", "text_b"))
    inputs = f"`text_a` was {column_a} in training, and `text_b` {column_b}."
    task = task_from_dict(metadata)
    if isinstance(task, Regression):
        scale = f"{task.low:g} to {task.high:g}"
        return [inputs, f"`score` is on the labels' scale, {scale}, and can pass either end."]
    if not isinstance(task, Classification):
        return [inputs, "`score` is a logit: among one query's candidates, higher is better."]
    positive, threshold = task.positive_label, task.threshold
    scored = "the predicted class" if positive is None else quoted(positive)
    rule = "the likeliest class"
    if threshold is not None:
        rule = f"{scored} where `score` is at least {threshold:.4g}"
    classes = ", ".join(map(escaped, task.classes))
    return [
        inputs,
        f"`score` is the log-odds of {scored}.",
        f"`label` is {rule}.",
        f"`probabilities` are calibrated on held-out pairs, in this order: {classes}.",
    ]


def _data(run: Run) -> list[str]:
    """Returns a line for each split's files and counts, and one for each warning."""
    ingested, lines = run.data_summary, []
    for name, split in ingested["splits"].items():
        first, *others = map(Path, split["files"])
        source = quoted(first.name) + (f" and {len(others):,} more" if others else "")
        if first.parts[-3:] == SAMPLE.parts[-3:]:
            source = escaped(ingested["source"])
        lines.append(f"{name}, from {source}: {escaped(summary.describe_split(split))}")
    return lines + [f"Warning: {escaped(warning)}" for warning in run.warnings]


def _flags(manifest: TrainingManifest) -> list[str]:
    """Returns the run's settings as flags, with each local path cut down to its last part."""
    settings = dict(manifest["settings"])
    for name in settings.keys() & set(LOCATIONS):
        if settings[name] and manifest["identity"][name] != hub.hub_name(settings[name]):
            settings[name] = Path(settings[name]).name
    return [f"--{name}={value}" for name, value in settings.items() if value is not None]


def _settings(flags: list[str]) -> str:
    """Returns a block of flags, and below it any whose value could break out of the block."""
    block = "\n".join(["```", *filter(is_safe_as_code, flags), "```"])
    others = [escaped(flag) for flag in flags if not is_safe_as_code(flag)]
    return f"{block}\n\n{_bullets(others)}".rstrip()


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
