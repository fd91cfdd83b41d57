"""The package's one exception."""


class Error(Exception):
    """The `tracewell` binary failed, or could not be run. The message says why."""

    __module__ = "tracewell"
