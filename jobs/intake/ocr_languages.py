"""The languages in which this machine's Tesseract can read scans."""

import shutil
import subprocess


def installed_languages() -> list[str]:
    """Return Tesseract's names for them, or none if it is not installed."""
    if not shutil.which("tesseract"):
        return []
    listing = subprocess.run(["tesseract", "--list-langs"], capture_output=True, text=True, errors="replace")
    return [name for name in listing.stdout.splitlines()[1:] if name != "osd"]


def english_name(language: str) -> str:
    """Return "Korean" for `kor`, and "Korean (vert)" for `kor_vert`. An unknown name stays as it is."""
    from babel import Locale
    from babel.core import get_global

    code, _, variant = language.partition("_")
    name = Locale("en").languages.get(get_global("language_aliases").get(code, code))
    return language if not name else f"{name} ({variant})" if variant else str(name)
