"""This helper checks the library's errors in the words that the command line prints."""

import contextlib
import re

import pytest

from kmatch.errors import UserError
from stages.cli.spelling import as_flags


@contextlib.contextmanager
def refused(pattern):
    with pytest.raises(UserError) as raised:
        yield raised
    message = as_flags(raised.value.message)
    assert re.search(pattern, message), message
