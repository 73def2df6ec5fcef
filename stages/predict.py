"""Scores each pair in a file, and writes its rows again with the predictions added.

kmatch predict --model=saved_models/faq --input_file=new.csv --output_file=scored.jsonl
kmatch predict --model=saved_models/faq --input_file='parts/*.csv' --output_file=scored.csv
"""

from kmatch.pipelines.predict import predict
from kmatch.settings.data import FileSettings
from kmatch.settings.run import select
from kmatch.settings.stages import PredictSettings, ThresholdSettings
from stages.cli.command_line import Arguments
from stages.cli.runner import run_stage

GROUPS = (PredictSettings, ThresholdSettings, FileSettings)


def main(arguments: Arguments) -> None:
    settings = select(PredictSettings, arguments.values)
    threshold = select(ThresholdSettings, arguments.values).threshold
    print(predict(settings, select(FileSettings, arguments.values), threshold))


if __name__ == "__main__":
    run_stage(main, __doc__, GROUPS)
