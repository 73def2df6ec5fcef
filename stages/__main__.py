"""Trains text-pair matchers, and serves them.

Usage: kmatch STAGE [--flag=value ...]     `kmatch STAGE --help` lists a stage's flags.
"""

import importlib
import sys

from stages.cli.runner import run_stage

STAGES = (
    "ingest",
    "train",
    "evaluate",
    "export",
    "serve",
    "predict",
    "rank",
    "dedupe",
    "link",
    "mine",
    "sweep",
    "compare",
    "report",
)


def main() -> None:
    name, *argv = sys.argv[1:] or ["--help"]
    if name in STAGES:
        stage = importlib.import_module(f"stages.{name}")
        run_stage(stage.main, stage.__doc__, stage.GROUPS, argv)
    elif name in ("-h", "--help"):
        print(__doc__)
        for name in STAGES:
            summary = str(importlib.import_module(f"stages.{name}").__doc__).splitlines()[0]
            print(f"  {name:10}{summary}")
    else:
        sys.exit(f"Error: there is no stage {name!r}. Choose from {', '.join(STAGES)}.")


if __name__ == "__main__":
    main()
