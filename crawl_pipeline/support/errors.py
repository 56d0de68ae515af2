"""The failures that we expect. Their text is written for the operator and holds no secret."""

from crawl_pipeline.contracts.problems import MessageValidationError


class SettingsError(ValueError):
    """A setting, the rules file or the call is wrong. Trying again will not help."""


class ServiceError(RuntimeError):
    """Redis, Pub/Sub, the Corpus API or the disk failed. The next tick tries again."""


EXPECTED_ERRORS = (MessageValidationError, SettingsError, ServiceError)
