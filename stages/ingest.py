"""Reads labelled pairs into a run folder, tokenizes them, and says what it understood.

    kmatch ingest --train_file=pairs.csv --run_dir=runs/faq
    kmatch ingest --train_file=pairs.csv --text_a_column=asked --label_column=verdict

It takes the flags that train has for pairs, and stops before training.
"""

from kmatch.pipelines.ingest import ingest
from stages import train
from stages.cli.command_line import Arguments
from stages.cli.runner import command, run_stage

GROUPS = train.PAIR_GROUPS


def main(arguments: Arguments) -> None:
    plan = train.plan_from(arguments)
    ingest(plan)
    model_flags = {
        name: value for name, value in arguments.values.items() if name in plan.settings.flat()
    }
    print(f"Next: {command('train', run_dir=plan.run.root, **model_flags)}")


if __name__ == "__main__":
    run_stage(main, __doc__, GROUPS)
