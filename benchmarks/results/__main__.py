"""Adds the papers' runs to the committed digest, and writes docs/reference/results.md from it.

python -m benchmarks.results --runs=runs/papers --study=runs/study
"""

import argparse
import sys
from pathlib import Path

from benchmarks.results import digest, page, study
from kmatch.errors import UserError
from kmatch.storage import artifacts

DIGEST = Path(__file__).with_name("cells.jsonl")
STUDY_DIGEST = DIGEST.with_name("comparisons.jsonl")
PAGE = Path(__file__).parents[2] / "docs/reference/results.md"


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, help="A folder with a sweep for each dataset.")
    parser.add_argument("--study", type=Path, help="The folder of `benchmarks.regularizers`.")
    parser.add_argument("--study_digest", type=Path, default=STUDY_DIGEST)
    parser.add_argument("--digest", type=Path, default=DIGEST)
    parser.add_argument("--page", type=Path, default=PAGE)
    flags = parser.parse_args(argv)
    if flags.runs:
        try:
            digest.write(flags.digest, digest.updated(digest.read(flags.digest), flags.runs))
        except UserError as error:
            sys.exit(f"Error: {error}")
    if flags.study:
        digest.write(
            flags.study_digest, study.updated(digest.read(flags.study_digest), flags.study)
        )
    text = page.render(digest.read(flags.digest), digest.read(flags.study_digest))
    with artifacts.whole(flags.page) as draft:
        draft.write_text(text, "utf-8")
    print(f"Wrote {flags.page}")


if __name__ == "__main__":
    main()
