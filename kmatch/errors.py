"""The one exception that users are meant to see."""


class UserError(ValueError):
    """A mistake in a flag, a file or a folder. The message says where it is and how to mend it."""
