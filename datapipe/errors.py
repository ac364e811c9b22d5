"""The package's own exceptions and warning."""

import contextlib
from collections.abc import Iterator


class DataError(ValueError):
    """Bad data. The message names the file, the byte offset or line, and the cause."""


class DataWarning(UserWarning):
    """The run goes on, but not quite as asked: data was passed over, or a target was missed."""


class RunError(RuntimeError):
    """A run failed for a reason that its message gives in full, such as a missing extra or a lost worker."""


class UsageError(ValueError):
    """A command's options are wrong, or do not go together. On the command line that is exit status 2."""


@contextlib.contextmanager
def usage_errors() -> Iterator[None]:
    """Inside this, an option that the library refuses is a usage error."""
    try:
        yield
    except DataError:
        raise
    except ValueError as error:
        raise UsageError(str(error)) from None
