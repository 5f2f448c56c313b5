"""Opens what Office itself opens without a word: files with a built-in password, or with an irregular container."""

import io

import anydoc

from jobs.intake.content import LOCKED, UnpackBudget, Unreadable
from jobs.intake.formats.archive import charge_package
from jobs.intake.formats.office.binary import SIGNATURE, container_of, streams_of
from jobs.intake.formats.office.package import Package

# Excel encrypts a workbook with this if only its structure is protected, and PowerPoint a file that is read-only.
_BUILT_IN_PASSWORDS = ("VelvetSweatshop", "/01Hannes Ruescher/01")
_MAIN_STREAMS = ("WordDocument", "Workbook", "Book", "PowerPoint Document")
_OTHER_STREAMS = ("0Table", "1Table", "Data", "ObjectPool", "Current User", "Pictures")
_RIGHTS_MANAGED = "It is protected by rights management. Save a copy without that protection."


def regular(data: bytes, budget: UnpackBudget) -> bytes:
    """Return the file in a container that anydoc takes."""
    charge_package(data, budget)
    if data.startswith(b"PK\3\4"):
        package = Package(data)
        if b"encryption-data" in package.read("META-INF/manifest.xml"):
            raise Unreadable(LOCKED)
        return package.saved()
    if data.startswith(SIGNATURE) and anydoc.format_from_bytes(data) is None:
        present = streams_of(data, "\tDRMContent", "EncryptedPackage", "EncryptionInfo", *_MAIN_STREAMS, most_bytes=0)
        if "\tDRMContent" in present or ("EncryptedPackage" in present and "EncryptionInfo" not in present):
            raise Unreadable(_RIGHTS_MANAGED)
        if "EncryptedPackage" not in present and present:
            # anydoc fault: it refuses an allocation table that has entries beyond the file's end.
            return container_of(streams_of(data, *_MAIN_STREAMS, *_OTHER_STREAMS, is_strict=True))
    return data


def decrypted(data: bytes) -> bytes:
    import msoffcrypto

    for password in _BUILT_IN_PASSWORDS:
        try:
            file = msoffcrypto.OfficeFile(io.BytesIO(data))
            file.load_key(password=password)
            file.decrypt(plain := io.BytesIO())
        except Exception:  # The library has many errors for a wrong password or an unknown cipher.
            continue
        return plain.getvalue()
    raise Unreadable(LOCKED)
