"""Message shapes, validators and marker keys. Standard library only, so workers can import it."""
