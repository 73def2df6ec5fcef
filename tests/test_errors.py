"""One message names a setting as a keyword in Python, and as a flag on the command line."""

import pytest

from kmatch.errors import UserError
from stages.cli.spelling import as_flags


@pytest.mark.parametrize(
    ("written", "keyword", "flag"),
    [
        ("`run_dir`", "`run_dir`", "--run_dir"),
        ("`header=yes`", "`header='yes'`", "--header=yes"),
        ("`seed=1`", "`seed=1`", "--seed=1"),
        ("`overwrite=True`", "`overwrite=True`", "--overwrite"),
        ("`xla=False`", "`xla=False`", "--noxla"),
        ("`ignore_label='N/A'`", "`ignore_label='N/A'`", "--ignore_label='N/A'"),
        ("`grep` and --all", "`grep` and --all", "`grep` and --all"),
    ],
)
def test_spellings(written, keyword, flag):
    error = UserError(f"Pass {written}.")
    assert (str(error), as_flags(error.message)) == (f"Pass {keyword}.", f"Pass {flag}.")
