"""The package's own error and warnings."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and the fix."""


class CheckpointError(InputError):
    """A fit cannot go on from this checkpoint, which is another fit's or is damaged."""


class DataWarning(UserWarning):
    """The data were read, but something in them looks unintended."""


class FitWarning(UserWarning):
    """A result was computed, but it should not be trusted as it is."""
