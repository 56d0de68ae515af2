"""Reading a file that a person saved, on any system and in any locale."""

import codecs
import io
from pathlib import Path

NO_SUCH_FILE = "no such file"


class UnreadableFileError(Exception):
    """The text says why, without naming the file."""


def read_bytes(path: Path, max_bytes: int) -> bytes:
    too_large = UnreadableFileError(f"the file is larger than the limit of {max_bytes:,} bytes")
    try:
        if path.stat().st_size > max_bytes:
            raise too_large
        # A pipe has no size to look at, so the limit is held while reading too.
        with path.open("rb") as file, io.BytesIO() as content:
            while chunk := file.read(1 << 20):
                content.write(chunk)
                if content.tell() > max_bytes:
                    raise too_large
            return content.getvalue()
    except FileNotFoundError:
        raise UnreadableFileError(NO_SUCH_FILE) from None
    except OSError as error:
        raise UnreadableFileError(f"cannot be read: {error.strerror}") from None


def decode(data: bytes) -> str:
    """Decode UTF-8, with or without a byte order mark, or UTF-16 with one."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        if is_utf16:
            raise UnreadableFileError("the UTF-16 text is damaged; save it as UTF-8") from None
        before = error.object[: error.start].decode()
        raise UnreadableFileError(
            f"{position(before, len(before))}: byte 0x{error.object[error.start]:02X} "
            "is not UTF-8; save the file as UTF-8"
        ) from None
    if "\0" in text[:4]:
        raise UnreadableFileError(
            "the text is not UTF-8 (is it UTF-32, or UTF-16 with no byte order mark?); "
            "save the file as UTF-8"
        )
    return text


def position(text: str, offset: int) -> str:
    """Name a place as an editor does, whatever the line ends."""
    line_ends = (
        text.count("\n", 0, offset) + text.count("\r", 0, offset) - text.count("\r\n", 0, offset)
    )
    line_start = max(text.rfind("\n", 0, offset), text.rfind("\r", 0, offset))
    return f"line {line_ends + 1}, column {offset - line_start}"
