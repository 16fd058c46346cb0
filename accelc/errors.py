"""Failures that reach the user as one message and an exit status."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class AccelcError(Exception):
    """A message that names the cause and the remedy."""

    exit_status = 2


class InputError(AccelcError):
    """A file or option that accelc cannot use."""


class CheckFailed(AccelcError):
    """The input was usable, but a check of the result did not pass."""

    exit_status = 1


@contextmanager
def exiting_on_error() -> Iterator[None]:
    """For the `python -m` tools, which have no `--json`."""
    try:
        yield
    except AccelcError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
