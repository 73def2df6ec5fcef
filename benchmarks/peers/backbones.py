"""Does the work of `benchmarks.backbones` in sentence-transformers, with its default settings."""

import sys
import tempfile
import time

import sentence_transformers as st
import torch

from benchmarks import backbone_work, workloads


def load(name: str, max_length: int) -> torch.nn.Module:
    kind = st.CrossEncoder if backbone_work.reads_pairs(name) else st.SentenceTransformer
    model = kind(name, model_kwargs={"dtype": torch.float32})
    model.max_seq_length = max_length
    return model


def score(name: str, max_length: int) -> backbone_work.Work:
    model = load(name, max_length)

    def compare(pairs: workloads.Pairs) -> object:
        return model.similarity_pairwise(
            *(model.encode(list(side)) for side in zip(*pairs, strict=True))
        )

    function = model.predict if backbone_work.reads_pairs(name) else compare
    return lambda pairs, _: backbone_work.scoring_speed(function, pairs)


def train(name: str, max_length: int) -> backbone_work.Work:
    # These take seconds to import, and only training needs them.
    from datasets import Dataset
    from transformers import TrainerCallback

    trainer, arguments, label = (
        st.SentenceTransformerTrainer,
        st.SentenceTransformerTrainingArguments,
        float,
    )
    if backbone_work.reads_pairs(name):
        trainer, arguments, label = st.CrossEncoderTrainer, st.CrossEncoderTrainingArguments, int
    model = load(name, max_length)

    def speed(pairs: workloads.Pairs, batch_size: int) -> float:
        step_ends = []

        class Clock(TrainerCallback):
            def on_step_end(self, *_: object, **__: object) -> None:
                step_ends.append(time.perf_counter())

        data = Dataset.from_list(
            [{"a": a, "b": b, "label": label(n % 2)} for n, (a, b) in enumerate(pairs)]
        )
        with tempfile.TemporaryDirectory() as scratch:
            quiet = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True}
            own = arguments(
                scratch, num_train_epochs=1, per_device_train_batch_size=batch_size, **quiet
            )
            trainer(model, own, data, callbacks=[Clock()]).train()
        return batch_size * (len(step_ends) - 1) / (step_ends[-1] - step_ends[0])

    return speed


if __name__ == "__main__":
    backbone_work.report({"score": score, "train": train}, *sys.argv[2:])
