"""The one error that is shown without a traceback."""


class UserError(Exception):
    """Something that the user can mend. The message names the place, the cause and the way out."""
