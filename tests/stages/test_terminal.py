"""A stage finishes its work even if its output is a closed pipe or an ASCII terminal."""

import os
import subprocess
import sys

SPEAKING_STAGE = """
import logging, pathlib, sys
from stages.cli.runner import run_stage

def main(arguments):
    for _ in range(3):
        logging.getLogger("kmatch").info("r\\u00e9ponse")
    pathlib.Path(sys.argv[1]).touch()
    print("Done.")

run_stage(main, "", [], [])
"""


def test_a_closed_pipe_does_not_stop_the_work(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-c", SPEAKING_STAGE, tmp_path / "result"]
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert (tmp_path / "result").exists()


def test_an_ascii_terminal_shows_escapes(tmp_path):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [sys.executable, "-c", SPEAKING_STAGE, tmp_path / "result"]
    ended = subprocess.run(command, env=ascii_only, capture_output=True, check=True)
    assert ended.stdout == b"r\\xe9ponse\n" * 3 + b"Done.\n"
