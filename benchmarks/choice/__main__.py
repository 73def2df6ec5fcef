"""Measures flagless training against the alternatives, on a few hundred or thousand labels.

    python -m benchmarks.choice --data_dir=DIR --work_dir=WORK

Finished parts are kept in WORK, so the command resumes. It ends by printing the table.
"""

import argparse
import concurrent.futures
import multiprocessing
import statistics
from pathlib import Path

from benchmarks.choice import cells, contenders
from benchmarks.choice.measuring import WHOLE_TEST, measure
from kmatch.storage.artifacts import read_optional_json, write_json

LARGER = ("wikiqa", "sick", "amazon-google", "stsb-de")
CELLS = [*(f"{name}:300" for name in cells.DATASETS), *(f"{name}:2000" for name in LARGER)]


def table(found: dict[str, dict[str, dict]]) -> str:
    names = ["lexical", *contenders.RECIPES, *contenders.MULTILINGUAL_RECIPES]
    rows, leads = [["data, labels", "metric", *names, "default", "lead", "what it chose"]], []
    for cell, parts in found.items():
        theirs, ours = parts["alternatives"], parts["default"]
        if not ours:
            continue
        name, count = cell.split(":")
        figures = ["" if theirs.get(each) is None else f"{theirs[each]:.3f}" for each in names]
        lead = ""
        if theirs:
            leads.append(100 * (ours["score"] - max(filter(None, theirs.values()))))
            lead = f"{leads[-1]:+.1f}"
        score = f"**{ours['score']:.3f}** ± {(ours['interval'][1] - ours['interval'][0]) / 2:.3f}"
        metric = cells.DATASETS[name].metric
        rows.append([f"{name}, {int(count):,}", metric, *figures, score, lead, ours["winner"]])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    lines.insert(1, "|---" * len(rows[0]) + "|")
    mean = f"\n\nThe mean lead is {statistics.mean(leads):+.1f} points." if leads else ""
    return "\n".join(lines) + mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True, help="It has a folder a dataset.")
    parser.add_argument("--work_dir", type=Path, required=True)
    parser.add_argument("--cells", nargs="*", default=CELLS + WHOLE_TEST, help="As NAME:LABELS.")
    parts = ["alternatives", "default"]
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts)
    parser.add_argument("--split", choices=("dev", "test"), default="test", help="Design on dev.")
    options = parser.parse_args()
    options.work_dir = options.work_dir.resolve() / options.split

    def path(cell: str, part: str) -> Path:
        return options.work_dir / f"{cell.replace(':', '-')}-{part}.json"

    # Each part gets a new process, since TensorFlow keeps the memory of the graphs that it traced.
    spawning = multiprocessing.get_context("spawn")
    for cell in options.cells:
        for part in options.parts:
            if not (path(cell, part).exists() or (cell in WHOLE_TEST and part == "alternatives")):
                with concurrent.futures.ProcessPoolExecutor(1, spawning) as pool:
                    write_json(path(cell, part), pool.submit(measure, cell, part, options).result())
    found = {c: {part: read_optional_json(path(c, part)) for part in parts} for c in options.cells}
    print(table(found))


if __name__ == "__main__":
    main()
