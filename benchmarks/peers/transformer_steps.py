"""Prints the pairs a second at which a bare PyTorch loop fine-tunes MiniLM as a cross-encoder.

python -m benchmarks.peers.transformer_steps --data_dir=WIKIQA [--steps=300] [--compile]

Batches are tokenized in advance, and it uses bfloat16 and fused AdamW.
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from benchmarks import workloads

BATCH_SIZE = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True, help="WikiQA's folder.")
    parser.add_argument("--steps", type=int, default=workloads.STEPS)
    parser.add_argument("--compile", action="store_true", help="Compile it into CUDA graphs.")
    options = parser.parse_args()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    tokenizer = AutoTokenizer.from_pretrained(workloads.ENCODER)
    model = AutoModelForSequenceClassification.from_pretrained(
        workloads.ENCODER, num_labels=1, dtype=torch.float32
    )
    model.to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), 2e-5, fused=True)
    forward = torch.compile(model, mode="reduce-overhead") if options.compile else model
    # A graph is recorded for each shape, so compiled batches all get the same one.
    padding = {"padding": "max_length" if options.compile else True, "max_length": 128}

    rows, batches = workloads.training_rows(options.data_dir, options.steps * BATCH_SIZE), []
    for start in range(0, len(rows), BATCH_SIZE):
        a, b, labels = map(list, zip(*rows[start : start + BATCH_SIZE], strict=True))
        inputs = tokenizer(a, b, truncation=True, return_tensors="pt", **padding)
        batches.append((inputs.to(device), torch.tensor(list(map(float, labels)), device=device)))

    def epoch() -> float:
        for inputs, labels in batches:
            with torch.autocast(device.type, torch.bfloat16):
                logits = forward(**inputs).logits[:, 0]
            loss = torch.nn.functional.binary_cross_entropy_with_logits(logits.float(), labels)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()  # This waits for the device.

    print(len(rows) * workloads.calls_a_second(epoch, 1))


if __name__ == "__main__":
    main()
