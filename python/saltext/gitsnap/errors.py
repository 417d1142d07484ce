"""The one exception that gitsnap raises."""


class GitsnapError(Exception):
    """gitsnap cannot serve. The message names the cause and the fix, and holds no secret."""
