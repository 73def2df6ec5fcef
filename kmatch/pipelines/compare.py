"""The compare stage: sets runs side by side, and tests each against a baseline."""

from collections.abc import Sequence
from pathlib import Path

from kmatch.experiments.comparison import Comparison, choose_baseline, compare
from kmatch.experiments.seed_metrics import Measure
from kmatch.settings.experiments import CompareSettings
from kmatch.storage import artifacts, outputs
from kmatch.storage.run import Run
from kmatch.storage.sweeps import find_groups


def compare_folders(settings: CompareSettings) -> Comparison:
    output = settings.output_file and outputs.output_file(settings.output_file, "output_file")
    groups = _named_groups([Path(folder).expanduser() for folder in settings.run_dir])
    baseline = choose_baseline(groups, settings.baseline)
    first = groups[baseline][0]
    split = settings.split or ("test" if first.has_split("test") else "dev")
    measure = Measure.like(first, split, settings.metric, settings.ranking_queries)
    comparison = compare(groups, baseline, measure)
    if output:
        with artifacts.whole(output) as draft:
            draft.write_text(comparison.markdown(), "utf-8")
    return comparison


def _named_groups(folders: Sequence[Path]) -> dict[str, list[Run]]:
    """By their own names or, where two share one, by their paths."""
    found = {}
    for folder in folders:
        for name, runs in find_groups(folder).items():
            path = folder / name if runs[0].root.is_relative_to(folder / name) else folder
            found[path.resolve()] = (name, path, runs)
    names = [name for name, _, _ in found.values()]
    return {n if names.count(n) == 1 else str(path): runs for n, path, runs in found.values()}
