"""Live articles from the Corpus API."""
