"""The package's own error and warnings."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and the fix.

    Examples
    --------
    >>> try:
    ...     hv.read_trials("data/reversal.csv", choice="choise")
    ... except hv.InputError as error:
    ...     print("Did you mean 'choice'" in str(error))
    True
    """


class CheckpointError(InputError):
    """A fit cannot go on from this checkpoint, which is another fit's or is damaged."""


class DataWarning(UserWarning):
    """The data were read, but something in them looks unintended.

    Examples
    --------
    To make a script stop at any such doubt:

    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=hv.DataWarning):
    ...     hv.read_trials("data/exports/jspsych.csv", choice="response")
    Traceback (most recent call last):
    hafvf_pymc.errors.DataWarning: ...
    """


class FitWarning(UserWarning):
    """A result was computed, but it should not be trusted as it is.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=hv.FitWarning):
    ...     model.fit(draws=20, progressbar=False)
    Traceback (most recent call last):
    hafvf_pymc.errors.FitWarning: This fit should not be trusted yet: ...
    """
