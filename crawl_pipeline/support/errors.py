"""The failures that we expect."""


class ExpectedError(Exception):
    """Its text is written for the operator and holds no secret, so it needs no traceback."""


class SettingsError(ExpectedError, ValueError):
    """A setting, the rules file or the call is wrong. Trying again will not help."""


class ServiceError(ExpectedError, RuntimeError):
    """Redis, Pub/Sub, the Corpus API or the disk failed. The next tick tries again."""


class AccessDeniedError(ServiceError):
    """A service answered, and refused these credentials."""
