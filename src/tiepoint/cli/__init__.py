"""The ``tiepoint`` command. Each subcommand has a file, and `program` lists them.

A subcommand's file declares its options and imports its work only when it is run, so that ``--help`` and a
mistyped option do not wait for NumPy.
"""

_INTERRUPTED = 130


def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status. Neither an error nor Ctrl-C prints a traceback."""
    try:
        from tiepoint.cli.program import run

        return run(arguments)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        # An interrupt comes wrapped if it arrives while a class or an extension module is being made.
        if isinstance(error.__cause__, KeyboardInterrupt):
            return _INTERRUPTED
        raise
