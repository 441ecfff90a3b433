"""The errors that end a command with a message instead of a traceback."""


class InputError(Exception):
    """The user's files, arguments or settings are at fault; the message says what to do."""


class RunError(Exception):
    """The machine or the cluster is at fault; the message names what failed."""
