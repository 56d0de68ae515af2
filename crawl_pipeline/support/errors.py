"""Errors that are shown as a plain message, with no traceback."""


class ExpectedError(Exception):
    """Its text is written for the operator and holds no secret, so it needs no traceback."""


class SettingsError(ExpectedError, ValueError):
    """A setting, the rules file or the call is wrong. Trying again will not help."""


class ServiceError(ExpectedError, RuntimeError):
    """A service, such as Redis, Pub/Sub or the disk, failed. The next tick tries again."""


class AccessDeniedError(ServiceError):
    """A service answered, and refused these credentials."""


class StoreTimeoutError(ServiceError):
    """The store gave no answer in time, so a further call would probably wait as long."""
