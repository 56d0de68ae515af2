"""Which tab feeds which surface."""

_LOCALES = {
    "US": "en_US",
    "UK": "en_GB",
    "CA": "en_CA",
    "IE": "en_IE",
    "India": "en_INTL",
    "EN ROW": "en_XE",
    "DE": "de_DE",
    "AT": "de_AT",
    "CH": "de_CH",
    "FR": "fr_FR",
    "BE": "fr_BE",
    "IT": "it_IT",
    "ES": "es_ES",
    "ES ROW": "es_XA",
    "PL": "pl_PL",
}
MARKETS = {tab: f"NEW_TAB_{locale.upper()}" for tab, locale in _LOCALES.items()}
