"""Times the whole dedupe command on made-up customers, beside its peers and as the file grows.

python -m benchmarks.records.speed --rows 20000 --peers_python=PYTHON
python -m benchmarks.records.speed --rows 100000 1000000
"""

import argparse
import csv
import os
import tempfile
from pathlib import Path

from benchmarks import workloads
from benchmarks.commands import cost_of, stage
from benchmarks.records.people import people
from benchmarks.records.tables import lost, pair_f1

PEERS = ("paraphrase_mining", "splink_dedupe")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000])
    parser.add_argument("--peers_python", help="It has peers/requirements.txt.")
    options = parser.parse_args()
    for count in options.rows:
        table = people(count)
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["KMATCH_CACHE"], output = scratch, Path(scratch, "clusters.csv")
            rows = [list(row.values()) for row in table.rows]
            file = workloads.write_csv(Path(scratch, "people.csv"), list(table.rows[0]), rows)
            commands = {
                "kmatch": stage("dedupe", f"--input_file={file}", f"--output_file={output}")
            }
            for peer in PEERS if options.peers_python else ():
                commands[peer] = [
                    options.peers_python,
                    "-m",
                    f"benchmarks.peers.{peer}",
                    file,
                    output,
                ]
            for name, command in commands.items():
                cost = cost_of(command)
                with output.open(encoding="utf-8", newline="") as written:
                    clusters = [int(row["cluster"]) for row in csv.DictReader(written)]
                f1, gone = pair_f1(clusters, table.entities), lost(clusters, table.entities)
                spent = f"{cost.seconds:.1f} s, {cost.megabytes:,.0f} MB"
                print(f"{count:,} rows, {name}: {spent}, F1 {f1:.3f}, {gone:,} lost", flush=True)


if __name__ == "__main__":
    main()
