"""The compare stage: sets runs side by side, and tests each against a baseline."""

from collections.abc import Sequence
from pathlib import Path

from kmatch.experiments.comparison import Comparison, choose_baseline, compare
from kmatch.experiments.seed_metrics import Measure
from kmatch.settings.experiments import CompareSettings
from kmatch.storage import artifacts, outputs
from kmatch.storage.run import Run
from kmatch.storage.sweeps import find_cells


def compare_folders(settings: CompareSettings) -> Comparison:
    """Compares the runs in the folders, and writes the table too if the settings name a file."""
    output = settings.output_file and outputs.output_file(settings.output_file, "output_file")
    cells = _named_cells([Path(folder).expanduser() for folder in settings.run_dir])
    baseline = choose_baseline(cells, settings.baseline)
    first = cells[baseline][0]
    split = settings.split or ("test" if first.has_split("test") else "dev")
    measure = Measure.like(first, split, settings.metric, settings.ranking_queries)
    comparison = compare(cells, baseline, measure)
    if output:
        with artifacts.whole(output) as draft:
            draft.write_text(comparison.markdown(), "utf-8")
    return comparison


def _named_cells(folders: Sequence[Path]) -> dict[str, list[Run]]:
    """Returns the cells in `folders` by name, or by path where two have the same name."""
    found = {}
    for folder in folders:
        for name, runs in find_cells(folder).items():
            path = folder / name if runs[0].root.is_relative_to(folder / name) else folder
            found[path.resolve()] = (name, path, runs)
    names = [name for name, _, _ in found.values()]
    return {n if names.count(n) == 1 else str(path): runs for n, path, runs in found.values()}
