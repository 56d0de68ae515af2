"""Errors that are shown as a plain message, with no traceback."""


class ExpectedError(Exception):
    """Its text is written for the operator and holds no secret, so it needs no traceback."""


class SettingsError(ExpectedError, ValueError):
    """A setting, the rules file or the call is wrong. Trying again will not help."""


class ServiceError(ExpectedError, RuntimeError):
    """A service, such as Redis, Pub/Sub or the disk, failed. The next tick tries again."""


class AccessDeniedError(ServiceError):
    """A service answered, and refused these credentials."""


class SendingStoppedError(ServiceError):
    """A pause or a cap forbids the next batch."""


def plain_cause(error: Exception) -> str:
    """Return what may be shown of an error. Only our own are known to hold no secret."""
    return str(error) if isinstance(error, ExpectedError) else type(error).__name__
