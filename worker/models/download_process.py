"""`python -m worker.models.download_process REPOSITORY FILE FOLDER REVISION`: one download from Hugging Face.

It is a separate process, as nothing but a kill stops a download that hangs. Each line of output is JSON: the
bytes done and the bytes in all, or the reason for a failure. It ends when its standard input closes.
"""

import hashlib
import json
import os
import re
import sys
import threading
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.constants import MAX_HTTP_DOWNLOAD_SIZE
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]
from tqdm import tqdm

from worker.models.hub import HUB_ERRORS, explain

_SHA256 = re.compile(r"[0-9a-f]{64}")


class _ProgressRelay(tqdm):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        super().__init__(total=options.get("total"), initial=options.get("initial", 0), disable=True)

    def update(self, n: float | None = 1) -> None:
        self.n += n or 0
        _report({"done": self.n, "total": self.total})

    # Having these keeps Xet downloads from drawing a second bar, of bytes on the wire.
    def update_transfer(self, *_: object, **__: object) -> None:
        pass

    set_transfer_postfix_str = set_postfix_str = update_transfer


def _report(message: dict[str, object]) -> None:
    os.write(1, f"{json.dumps(message)}\n".encode())


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def _is_damaged(file: Path, etag: str) -> bool:
    """Return whether the file's SHA-256 differs from its ETag. Only a large file has a SHA-256 for its ETag."""
    with file.open("rb") as opened:
        return bool(_SHA256.fullmatch(etag)) and hashlib.file_digest(opened, "sha256").hexdigest() != etag


def _download(repository: str, name: str, folder: Path, revision: str | None) -> None:
    """Download a file, resuming an unfinished one. `hf_hub_download` cannot, so it gets only what HTTP cannot carry."""
    url = huggingface_hub.hf_hub_url(repository, name, revision=revision)
    listed = huggingface_hub.get_hf_file_metadata(url)
    if (listed.size or 0) > MAX_HTTP_DOWNLOAD_SIZE:
        huggingface_hub.hf_hub_download(
            repository, name, revision=revision, local_dir=folder, tqdm_class=_ProgressRelay
        )
        return
    file = folder / name
    etag = listed.etag or ""
    if file.is_file() and _SHA256.fullmatch(etag) and not _is_damaged(file, etag):
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    # The name includes the ETag, so that a file which its publisher has replaced is not joined to the old one's start.
    part = folder / f"{hashlib.sha256(f'{name} {etag}'.encode()).hexdigest()[:16]}.part"
    with part.open("ab") as out:
        headers = build_hf_headers()
        http_get(
            url, out, resume_size=out.tell(), headers=headers, expected_size=listed.size, tqdm_class=_ProgressRelay
        )
    if _is_damaged(part, etag):
        part.unlink()
        raise ValueError(f"{name} arrived damaged")
    part.replace(file)


def main(repository: str, name: str, folder: str, revision: str) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        _download(repository, name, Path(folder), revision or None)
    except HUB_ERRORS as error:
        _report({"error": explain(error, repository, folder)})
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
