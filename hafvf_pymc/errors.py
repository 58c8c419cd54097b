"""The package's own error and warnings."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and the fix."""


class DataWarning(UserWarning):
    """The data were read, but something in them looks unintended."""


class FitWarning(UserWarning):
    """A result was computed, but it should not be trusted as it is."""
