"""Sizes past which a file is refused. docs/formats.md lists them."""

from dataclasses import dataclass

from jobs.intake.content import Unreadable

MAX_FILE_BYTES = 500_000_000
MAX_UNPACKED_BYTES = 1_000_000_000
MAX_MEMBERS = 50_000
MAX_NESTING = 8
MAX_TEXT_CHARACTERS = 50_000_000  # a text is one value in the database
LONG_TEXT_CHARACTERS = 10_000_000  # a reader holds no other text while one so long is stored
MAX_PAGE_BYTES = 100_000_000  # and so is a scanned page
MAX_PIXELS = 150_000_000
MAX_OCR_PIXELS = 40_000_000  # A2 at 300 dpi; a larger page is scaled down, not refused
MAX_MEMORY_BYTES = 4_000_000_000
MAX_SECONDS = 300

OUT_OF_MEMORY = f"Reading it takes more than {MAX_MEMORY_BYTES / 1e9:.0f} GB of memory. Split it into smaller files."


def check_size(size_bytes: int, limit_bytes: int = MAX_FILE_BYTES, what: str = "It is") -> None:
    if size_bytes > limit_bytes:
        raise Unreadable(
            f"{what} {size_bytes / 1e6:,.0f} MB; the limit is {limit_bytes / 1e6:,.0f} MB. Split it into smaller files."
        )


def check_length(characters: int, what: str = "It has") -> None:
    if characters > MAX_TEXT_CHARACTERS:
        raise Unreadable(
            f"{what} {characters:,} characters; the limit is {MAX_TEXT_CHARACTERS:,}. Split it into smaller files."
        )


@dataclass
class UnpackBudget:
    """What one file has used, at all depths together: limits for each level alone would multiply."""

    unpacked_bytes: int = 0
    members: int = 0

    def unpack(self, size_bytes: int) -> None:
        check_size(self.unpacked_bytes + size_bytes, MAX_UNPACKED_BYTES, "Unpacked, the file comes to at least")
        self.unpacked_bytes += size_bytes

    def check_members(self, members: int) -> None:
        if self.members + members > MAX_MEMBERS:
            raise Unreadable(f"There are more than {MAX_MEMBERS:,} files in it. Unpack it and submit the folder.")

    def admit(self, members: int) -> None:
        self.check_members(members)
        self.members += members
