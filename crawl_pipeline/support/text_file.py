"""Reading a file that a person saved, on any system and in any locale."""

import io
import re
from pathlib import Path

import webencodings

NO_SUCH_FILE = "no such file"
NOT_A_PATH = (
    "this is an address, and only local paths are read. Download the file, or mount its bucket "
    "(gcsfuse BUCKET /mnt/lists, or a Cloud Storage FUSE volume on GKE) and give the path there"
)


class UnreadableFileError(Exception):
    """The message gives the cause. The caller adds the name of the file."""


def is_address(path: object) -> bool:
    # Path() turns "https://" into "https:/", so known schemes match with one slash too.
    return bool(re.match(r"\s*([a-z][a-z0-9+.-]+://|(https?|gs|s3|file):/)", str(path), re.I))


def read_bytes(path: Path, max_bytes: int) -> bytes:
    too_large = UnreadableFileError(f"the file is larger than the limit of {max_bytes:,} bytes")
    try:
        if path.stat().st_size > max_bytes:
            raise too_large
        # A pipe reports no size, so check the limit while reading too.
        with path.open("rb") as file, io.BytesIO() as content:
            while chunk := file.read(1 << 20):
                content.write(chunk)
                if content.tell() > max_bytes:
                    raise too_large
            return content.getvalue()
    except FileNotFoundError:
        raise UnreadableFileError(NOT_A_PATH if is_address(path) else NO_SUCH_FILE) from None
    except OSError as error:
        raise UnreadableFileError(f"cannot be read: {error.strerror}") from None


def decode(data: bytes) -> str:
    """Decode as UTF-8, unless a byte order mark says otherwise."""
    try:
        text, _ = webencodings.decode(data, "utf-8", "strict")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding)
        raise UnreadableFileError(
            f"{position(before, len(before))}: byte 0x{error.object[error.start]:02X} "
            f"is not {error.encoding.upper()}; save the file as UTF-8"
        ) from None
    return str(text)


def position(text: str, offset: int) -> str:
    """Return "line L, column C" for an offset, with LF, CRLF or CR line endings."""
    line_ends = (
        text.count("\n", 0, offset) + text.count("\r", 0, offset) - text.count("\r\n", 0, offset)
    )
    line_start = max(text.rfind("\n", 0, offset), text.rfind("\r", 0, offset))
    return f"line {line_ends + 1}, column {offset - line_start}"
