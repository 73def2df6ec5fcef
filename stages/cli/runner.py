"""Runs a stage from the command line, with a quiet start and errors that have no traceback."""

import contextlib
import errno
import faulthandler
import io
import logging
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from kmatch.errors import UserError, explaining_missing_packages
from kmatch.inference.cuts import reporting_cuts
from kmatch.settings.options import Options
from kmatch.settings.stages import EvaluateSettings
from kmatch.settings.training import TrainingSettings
from stages.cli import command_line
from stages.cli.command_line import Arguments
from stages.cli.spelling import as_flags
from stages.cli.usage import usage


def run_stage(
    stage: Callable[[Arguments], None],
    description: str | None,
    groups: Sequence[type[Options]],
    argv: Sequence[str] | None = None,
) -> None:
    """Runs `stage` with the flags in `argv`, and turns a user's mistake into a one-line error.

    `description` opens the stage's --help, and `groups` are the classes of its settings.
    """
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):  # A text must not fail on an ASCII terminal.
        sys.stdout.reconfigure(errors="backslashreplace")
    if {"-h", "--help", "--helpfull", "--helpshort"} & set(argv):
        with _ignoring_closed_pipe():
            print(usage(description or "", groups))
        return
    if not {TrainingSettings, EvaluateSettings} & set(groups):
        use_tensorflow()
    # Without this, TensorFlow takes all of a GPU's memory even when it only tokenizes for JAX.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    try:
        with (
            _ignoring_closed_pipe(),
            _messages_on_screen(),
            _native_logs_hidden(),
            explaining_missing_packages(),
            reporting_cuts(),
        ):
            stage(command_line.parse(argv, groups))
    except UserError as error:
        sys.exit(f"Error: {as_flags(error.message)}")
    except OSError as error:
        remedy = " Free some space, then run this again." if error.errno == errno.ENOSPC else ""
        sys.exit(f"Error: {error}.{remedy}")
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from what was saved.", file=sys.stderr)
        sys.exit(130)


def use_tensorflow() -> None:
    """Selects the TensorFlow backend, which scoring raw strings needs even if JAX trained."""
    os.environ["KERAS_BACKEND"] = "tensorflow"


def command(stage: str, **flags: object) -> str:
    """Returns a command to suggest next, as `kmatch` or `python -m`, whichever the user typed."""
    is_installed = Path(sys.argv[0]).stem == "kmatch"
    start = f"kmatch {stage}" if is_installed else f"python -m stages.{stage}"
    return " ".join([start, *(f"--{name}={shlex.quote(str(v))}" for name, v in flags.items())])


class _AboveProgressBar(logging.Handler):
    """Prints the library's messages without breaking a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        with _ignoring_closed_pipe():
            tqdm.write(as_flags(record.getMessage()))


@contextlib.contextmanager
def _ignoring_closed_pipe() -> Iterator[None]:
    """Lets the work go on when the reader of the output has left, as `head` does."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def _messages_on_screen() -> Iterator[None]:
    log, handler = logging.getLogger("kmatch"), _AboveProgressBar()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.propagate = True
        log.setLevel(logging.NOTSET)


@contextlib.contextmanager
def _native_logs_hidden() -> Iterator[None]:
    """Hides what TensorFlow's C++ writes to stderr, some of which no setting turns off.

    Python's own stderr stays on screen. TF_CPP_MIN_LOG_LEVEL=0 shows everything.
    """
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0":
        yield
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"  # For what it logs while Python exits.
    # Never closed: loggers that are set up meanwhile keep writing to it.
    screen = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    with (
        Path(os.devnull).open("w") as nowhere,
        contextlib.redirect_stderr(screen),
    ):
        os.dup2(nowhere.fileno(), 2)
        faulthandler.enable(screen)  # A native crash must not be silent.
        try:
            yield
        finally:
            faulthandler.disable()
            os.dup2(screen.fileno(), 2)
