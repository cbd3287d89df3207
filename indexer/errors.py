"""Failures that a person can act on. The message names the thing, the cause and the next step, and holds no secret."""


class CountroomError(Exception):
    exit_status: int


class InputError(CountroomError):
    """Bad input or configuration."""

    exit_status = 2


class NotFoundError(InputError):
    """The input is well formed, and names something that does not exist."""


class ServiceError(CountroomError):
    """A node, the database or another program failed."""

    exit_status = 3
