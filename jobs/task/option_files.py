"""Reading a small file that an option names."""

from pathlib import Path

from jobs.errors import UsageError

MAX_FILE_BYTES = 1_000_000


def text_in(file: Path, option: str, most_bytes: int = MAX_FILE_BYTES) -> str:
    """It is decoded as a document is."""
    from jobs.intake.content import Unreadable
    from jobs.intake.formats.text import decode
    from jobs.intake.normalize import normalize

    try:
        with file.open("rb") as opened:
            data = opened.read(most_bytes + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {option} {file}: {error.strerror}.") from error
    if len(data) > most_bytes:
        raise UsageError(f"{file} is over {most_bytes / 1e6:.0f} MB, which is too large for {option}.")
    try:
        return normalize(decode(data))
    except Unreadable as error:
        raise UsageError(f"{file}: {error} {option} takes a text file.") from error
