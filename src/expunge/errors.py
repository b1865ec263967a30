"""Errors whose message is one line, written for the user."""


class InputError(ValueError):
    """The request cannot be carried out as given."""


class RunError(RuntimeError):
    """A valid request failed on the way, for instance because training diverged."""


def first_line(error: BaseException) -> str:
    """The gist of another library's error."""
    return next((line for line in str(error).splitlines() if line.strip()), type(error).__name__).strip()
