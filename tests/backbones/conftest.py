"""This fixture builds a matcher from a pretrained checkpoint."""

import pytest

from kmatch.data.pairs import LabelSchema
from kmatch.matchers import BY_NAME
from kmatch.settings.matchers import MATCHERS
from kmatch.storage.artifacts import new_artifact
from kmatch.storage.run import Run
from kmatch.tasks import task_for
from kmatch.tokenization.vocabulary import Vocabulary

VOCABULARY = Vocabulary(kind="wordpiece", size=30, unknown_id=0, prefix=(1,), suffix=(2,))
RANKING = LabelSchema("ranking")


@pytest.fixture
def load(tmp_path_factory):
    """Makes a matcher from a backbone, as training does."""

    def load(name, backbone, vocabulary=VOCABULARY, schema=RANKING, **options):
        run = Run(tmp_path_factory.mktemp("run"))
        with new_artifact(run.tokens) as tokens, new_artifact(run.training):
            vocabulary.save(tokens)
        settings = MATCHERS[name](backbone=str(backbone), **options)
        num_outputs = task_for(schema, "all").num_outputs
        return BY_NAME[name].from_settings(settings, run, schema, num_outputs=num_outputs)

    return load
