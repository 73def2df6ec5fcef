"""These fixtures name the models that the server's tests share."""

import pytest

from kmatch.settings.serve import KEY_VARIABLE


@pytest.fixture(scope="module", autouse=True)
def no_key_of_the_users():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(KEY_VARIABLE, raising=False)
        yield


@pytest.fixture(scope="session")
def locations(trained, exported):
    """A cross-encoder's run, a bi-encoder's export folder, and one version of a classifier."""
    return {
        "reranker": trained("bert"),
        "encoder": exported("sbert", "regression").parent,
        "classifier": exported("decatt", "classification"),
    }
