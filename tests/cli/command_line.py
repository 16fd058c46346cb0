"""Runs the commands in this process, as a shell would."""

import json

from click.testing import CliRunner

from accelc.cli import main


def accelc(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def succeeds(*arguments):
    result = accelc(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def fails(*arguments, status=2):
    """The message, which must be the only line on standard error and the same in the JSON."""
    result = accelc(*arguments, "--json")
    assert result.exit_code == status, result.output
    message = json.loads(result.stdout)["error"]
    assert result.stderr == f"error: {message}\n" and "\n" not in message
    assert "a defect in accelc" not in message
    return message


def compiling(model, build, *options):
    return "compile", model, "--board", "ax7z020", "-o", build, *options


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}
