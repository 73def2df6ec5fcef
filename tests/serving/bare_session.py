"""Runs SavedModels as TF Serving does: in a session, by signature, with no code of ours.

    python bare_session.py JOBS.json RESULTS.json

A job is a version's `folder` and its `requests`. Texts travel as Latin-1, to carry any bytes.
"""

import json
import sys
from pathlib import Path

import tensorflow as tf
import tensorflow_text  # noqa: F401


def answer(session, signature, inputs):
    feeds = {
        signature.inputs[name].name: [
            v.encode("latin-1") if isinstance(v, str) else v for v in values
        ]
        for name, values in inputs.items()
    }
    try:
        outputs = session.run({name: out.name for name, out in signature.outputs.items()}, feeds)
    except tf.errors.InvalidArgumentError as error:
        return {"error": error.message}
    return {name: output.tolist() for name, output in outputs.items()}


def serve(folder, requests):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        model = tf.compat.v1.saved_model.load(session, ["serve"], folder)
        return {
            name: answer(session, model.signature_def[signature], inputs)
            for name, (signature, inputs) in requests.items()
        }


if __name__ == "__main__":
    jobs = json.loads(Path(sys.argv[1]).read_text())
    results = {name: serve(**job) for name, job in jobs.items()}
    assert "kmatch" not in sys.modules
    Path(sys.argv[2]).write_text(json.dumps(results, default=bytes.decode))
