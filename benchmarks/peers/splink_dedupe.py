"""Clusters the made-up customers with Splink, given a comparison and a block for each column.

python -m benchmarks.peers.splink_dedupe INPUT_CSV OUTPUT_CSV
"""

import sys

import pandas as pd
import splink.comparison_library as compare
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

MATCH_PROBABILITY = 0.9


def main() -> None:
    rows = pd.read_csv(sys.argv[1], dtype=str).apply(lambda column: column.str.lower())
    settings = SettingsCreator(
        link_type="dedupe_only",
        comparisons=[
            compare.NameComparison("name"),
            compare.LevenshteinAtThresholds("address", [1, 4]),
            compare.ExactMatch("town"),
            compare.ExactMatch("phone"),
        ],
        blocking_rules_to_generate_predictions=list(map(block_on, ["name", "address", "phone"])),
    )
    linker = Linker(DuckDBAPI().register(rows.assign(unique_id=range(len(rows)))), settings)
    linker.training.estimate_probability_two_random_records_match([block_on("name", "phone")], 0.4)
    linker.training.estimate_u_using_random_sampling(max_pairs=1e6, seed=0)
    for column in ("name", "phone"):
        linker.training.estimate_parameters_using_expectation_maximisation(block_on(column))
    pairs = linker.inference.predict()
    clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(pairs, MATCH_PROBABILITY)
    numbers = clusters.as_pandas_dataframe().sort_values("unique_id").cluster_id
    numbers.rename("cluster").to_csv(sys.argv[2], index=False)


if __name__ == "__main__":
    main()
