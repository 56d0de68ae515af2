"""When an item is due."""

NEVER_SENT = float("-inf")


def is_usable(marker: float, interval_ms: int, now_ms: int) -> bool:
    """A marker from far in the future would silence its item. NaN, for garbage, fails too."""
    return 0 <= marker <= now_ms + interval_ms


def is_due(marker: float | None, interval_ms: int, tolerance_ms: int, now_ms: int) -> bool:
    if marker is None or not is_usable(marker, interval_ms, now_ms):
        return True
    return now_ms - marker >= interval_ms - tolerance_ms
