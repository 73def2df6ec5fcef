"""Measures dedupe and link with no labels, and what the labels that link asks for are worth.

python -m benchmarks.records --data_dir=DIR [--parts dedupe link labels]
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np

import kmatch
from benchmarks import workloads
from benchmarks.choice import cells
from benchmarks.records import tables
from kmatch.linkage.label_sheet import worth_labelling

QUORA_PAIRS, LABELS, SEEDS = 5000, 100, 3


def dedupe(data_dir: Path) -> None:
    abt, buy = (tables.read(data_dir / f"abt-buy/{name}.csv.gz") for name in ("abt", "buy"))
    sites = tables.read(data_dir / "chicago-sites/sites.csv.gz")
    for name, table in {
        "Abt": abt,
        "Abt, titles": abt.only("title"),
        "Buy": buy,
        "Chicago": sites,
        "Chicago, names and addresses": sites.only("name", "address"),
    }.items():
        clusters = kmatch.dedupe(table.rows).clusters.tolist()
        f1, lost = tables.pair_f1(clusters, table.entities), tables.lost(clusters, table.entities)
        print(f"{name}: pair F1 {f1:.3f}, {lost} of {len(set(table.entities)):,} lost", flush=True)

    rows = cells.sample(data_dir, "quora", "test", QUORA_PAIRS)
    labels, texts = np.array([row[2] == "1" for row in rows]), [t for r in rows for t in r[:2]]
    cosines = kmatch.load(f"hf://{workloads.ENCODER}").score([row[:2] for row in rows])
    a, b = kmatch.dedupe(texts).clusters.reshape(-1, 2).T
    for name, merged in {"dedupe": a == b, "MiniLM at 0.9": cosines >= 0.9}.items():
        precision, recall = labels[merged].mean(), merged[labels].mean()
        f1 = statistics.harmonic_mean([precision, recall])
        print(f"Quora, {name}: F1 {f1:.3f}, precision {precision:.3f}, recall {recall:.3f}")


def link(data_dir: Path) -> None:
    abt, buy = (tables.read(data_dir / f"abt-buy/{name}.csv.gz") for name in ("abt", "buy"))
    half = buy.part(np.random.default_rng(0).permutation(len(buy.rows))[::2])
    for name, (a, b) in {
        "Abt to Buy": (abt, buy),
        "Abt to Buy, titles": (abt.only("title"), buy.only("title")),
        "Abt to half of Buy": (abt, half),
        "Half of Abt to half of Buy": (abt.part(range(0, len(abt.rows), 2)), half),
    }.items():
        right, f1 = tables.link_scores(kmatch.link(a.rows, b.rows).candidate_rows, a, b)
        print(f"{name}: {right:.3f} of the rows right, F1 {f1:.3f}", flush=True)


def labels(data_dir: Path) -> None:
    """Labels pairs of half of Abt's rows by the answers, trains, and links the other half."""
    abt, buy = (tables.read(data_dir / f"abt-buy/{name}.csv.gz") for name in ("abt", "buy"))
    seen, unseen = (abt.part(range(start, len(abt.rows), 2)) for start in (0, 1))
    half = buy.part(np.random.default_rng(0).permutation(len(buy.rows))[::2])
    shortlisted = kmatch.link(seen.rows, buy.rows).shortlisted
    unlabelled = tables.link_scores(
        kmatch.link(unseen.rows, half.rows).candidate_rows, unseen, half
    )
    print(f"No labels: F1 {unlabelled[1]:.3f}")
    for seed in range(SEEDS):
        drawn = np.random.default_rng(seed).permutation(len(shortlisted.rows))[:LABELS]
        for name, chosen in {
            "asked": worth_labelling(shortlisted, LABELS, seed),
            "random": drawn,
        }.items():
            rows = [
                [
                    *seen.rows[a].values(),
                    *buy.rows[b].values(),
                    int(seen.entities[a] == buy.entities[b]),
                ]
                for a, b in shortlisted.rows[chosen]
            ]
            header = [f"{column}_{side}" for side in "ab" for column in abt.rows[0]]
            with tempfile.TemporaryDirectory() as scratch:
                sheet = workloads.write_csv(Path(scratch, "sheet.csv"), [*header, "label"], rows)
                try:
                    model = kmatch.train(sheet, run_dir=Path(scratch, "run"), matcher="lexical")
                    matches = kmatch.link(unseen.rows, half.rows, model).candidate_rows
                    outcome = f"F1 {tables.link_scores(matches, unseen, half)[1]:.3f}"
                except kmatch.UserError:
                    outcome = "too few matches to train on"
            print(
                f"Seed {seed}, {name}: {sum(row[-1] for row in rows)} matches, {outcome}",
                flush=True,
            )


PARTS = {part.__name__: part for part in (dedupe, link, labels)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True, help="It has a folder a dataset.")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    for part in options.parts:
        PARTS[part](options.data_dir)


if __name__ == "__main__":
    main()
