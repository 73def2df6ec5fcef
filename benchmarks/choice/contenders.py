"""What the automatic choice is measured against: a lexical baseline, and each recipe by hand."""

from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score

from benchmarks.choice.cells import DATASETS, Row
from kmatch.settings.matchers import MULTILINGUAL_MINILM
from kmatch.storage.results import read_metrics
from kmatch.storage.run import Run
from stages import train
from stages.cli.runner import run_stage

# An untrained model's threshold is fitted to all the labels. Dev picks a recipe's checkpoint.
_UNTRAINED = ["--matcher=sbert", "--max_steps=0", "--folds=3"]
RECIPES = {
    "MiniLM": _UNTRAINED,
    "re2_wd": ["--flagfile=re2_wd", "--folds=0"],
    "sbert": ["--flagfile=sbert", "--folds=0"],
    "best": ["--flagfile=best", "--folds=0"],
}
MULTILINGUAL_RECIPES = {
    "multilingual": [*_UNTRAINED, f"--backbone={MULTILINGUAL_MINILM}"],
    "multilingual sbert": [*RECIPES["sbert"], f"--backbone={MULTILINGUAL_MINILM}"],
}


def recipe_scores(name: str, data_flags: list[str], folder: Path) -> dict[str, float | None]:
    """Trains each recipe, and returns its metric on test, or None if it refused the texts."""
    dataset, scores = DATASETS[name], {}
    for recipe, flags in (RECIPES | ({} if dataset.is_english else MULTILINGUAL_RECIPES)).items():
        run = Run(folder / recipe)
        try:
            argv = [*flags, *data_flags, f"--run_dir={run.root}"]
            run_stage(train.main, train.__doc__, train.GROUPS, argv)
        except SystemExit as refusal:
            if "cannot read this text" not in str(refusal):
                raise
            scores[recipe] = None
            continue
        metrics = read_metrics(run.evaluation_of("test"))
        scores[recipe] = metrics[dataset.metric]
        scores["baseline"] = metrics[f"baseline_{dataset.metric}"]
    return scores


def tf_idf_score(metric: str, labelled: list[Row], test: list[Row]) -> float | None:
    """Returns the metric of scikit-learn's character TF-IDF. Ranking has BM25 instead."""
    texts = [text for row in labelled + test for text in row[:2]]
    vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4)).fit_transform(texts)
    cosines = np.asarray(vectors[::2].multiply(vectors[1::2]).sum(axis=1))
    known, new = np.split(cosines, [len(labelled)])
    labels, truth = (np.array([row[2] for row in rows]) for rows in (labelled, test))
    if metric == "spearman":
        return float(spearmanr(new[:, 0], truth.astype(float)).statistic)
    if metric == "accuracy":
        return accuracy_score(truth, LogisticRegression(C=100).fit(known, labels).predict(new))
    if metric == "f1":
        cut = max(known[labels == "1"], key=lambda cut: f1_score(labels == "1", known >= cut))
        return f1_score(truth == "1", new >= cut)
    return None
