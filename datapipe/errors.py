"""The package's own exceptions and warning."""


class DataError(ValueError):
    """Bad data. The message names the file, the byte offset or line, and the cause."""


class DataWarning(UserWarning):
    """The run goes on, but not quite as asked: data was passed over, or a target was missed."""


class RunError(RuntimeError):
    """A run failed for a reason that its message gives in full, such as a missing extra or a lost worker."""
