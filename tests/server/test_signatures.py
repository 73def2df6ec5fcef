"""The server's signatures are those of the SavedModel, which TF Serving would run."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import kmatch
from tests.support.servers import serving

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def version(stage, tiny_flags, tmp_path_factory):
    """A blended bi-encoder with prompts that classifies records has the most signatures."""
    folder, flags = tmp_path_factory.mktemp("records"), tiny_flags("sbert", task="binary")
    pairs = pd.read_csv(flags["train_file"])
    pairs.assign(topic=pairs.question.str[-9:]).to_csv(folder / "pairs.csv", index=False)
    flags |= {"train_file": folder / "pairs.csv", "blend": True, "folds": 0, "max_steps": 1}
    flags |= {"text_a_column": "question,topic", "text_b_column": "answer", "prompts": "sides"}
    flags["backbone"] = backbone = shutil.copytree(flags["backbone"], folder / "backbone")
    prompts = {"prompts": {"query": "how ", "document": "use "}}
    (backbone / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    stage("train", **flags, run_dir=folder / "run")
    return kmatch.export(folder / "run", folder / "faq")


def test_metadata_and_predictions_are_the_saved_models(version, loaded, sample):
    draw, saved = np.random.default_rng(0), loaded(version).runtime.signatures

    def described(specs):
        return {
            name: (
                "DT_STRING" if spec.dtype == tf.string else "DT_FLOAT",
                [str(size or -1) for size in spec.shape],
            )
            for name, spec in specs.items()
        }

    with serving(version) as client:
        metadata = client.get("/v1/models/faq/metadata").json()["metadata"]
        definitions = metadata["signature_def"]["signature_def"]
        assert set(definitions) == set(saved) > {"records", "embed_b", "rescore"}
        for name, function in saved.items():
            specs = function.structured_input_signature[1]
            for part, own in (("inputs", specs), ("outputs", function.structured_outputs)):
                assert described(own) == {
                    key: (each["dtype"], [dim["size"] for dim in each["tensor_shape"]["dim"]])
                    for key, each in definitions[name][part].items()
                }
            inputs = {
                key: [*draw.choice(sample[1], 2), " a | b "]
                if spec.dtype == tf.string
                else draw.normal(size=(3, spec.shape[1])).tolist()
                for key, spec in specs.items()
            }
            expected = function(**{key: tf.constant(each) for key, each in inputs.items()})
            body = {"signature_name": name, "inputs": inputs}
            outputs = client.post("/v1/models/faq:predict", json=body).json()["outputs"]
            outputs = outputs if len(expected) > 1 else dict.fromkeys(expected, outputs)
            assert outputs.keys() == expected.keys()
            if "label" in expected:
                assert outputs["label"] == [each.decode() for each in expected.pop("label").numpy()]
            for key, tensor in expected.items():
                np.testing.assert_allclose(outputs[key], tensor, atol=1e-4)

        body = {"input": sample[1][0], "input_type": "document"}
        [document] = client.post("/v1/embeddings", json=body).json()["data"]
        expected = saved["embed_b"](text=tf.constant(sample[1][:1]))["embedding"]
        np.testing.assert_allclose([document["embedding"]], expected, atol=1e-5)
