"""Serves models over HTTP, to clients of Cohere, Jina, OpenAI, TF Serving and others.

kmatch serve --model=saved_models/faq --port=8501
kmatch serve --index_dir=indexes/manuals
"""

from kmatch.pipelines.serve import serve
from kmatch.settings.run import select
from kmatch.settings.serve import ServeSettings
from stages.cli.command_line import Arguments
from stages.cli.runner import run_stage

GROUPS = (ServeSettings,)


def main(arguments: Arguments) -> None:
    serve(select(ServeSettings, arguments.values))


if __name__ == "__main__":
    run_stage(main, __doc__, GROUPS)
