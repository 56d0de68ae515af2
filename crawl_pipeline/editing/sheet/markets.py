"""Which tab feeds which surface."""

MARKETS = {
    "US": "NEW_TAB_EN_US",
    "UK": "NEW_TAB_EN_GB",
    "CA": "NEW_TAB_EN_CA",
    "IE": "NEW_TAB_EN_IE",
    "India": "NEW_TAB_EN_INTL",
    "EN ROW": "NEW_TAB_EN_XE",
    "DE": "NEW_TAB_DE_DE",
    "AT": "NEW_TAB_DE_AT",
    "CH": "NEW_TAB_DE_CH",
    "FR": "NEW_TAB_FR_FR",
    "BE": "NEW_TAB_FR_BE",
    "IT": "NEW_TAB_IT_IT",
    "ES": "NEW_TAB_ES_ES",
    "ES ROW": "NEW_TAB_ES_XA",
    "PL": "NEW_TAB_PL_PL",
}
