"""Failures that reach the user as one message and an exit status."""


class AccelcError(Exception):
    """A message that names the cause and the remedy."""

    exit_status = 2


class InputError(AccelcError):
    """A file or option that accelc cannot use."""


class CheckFailed(AccelcError):
    """The input was usable, but a check of the result did not pass."""

    exit_status = 1
