"""`python -m worker.models.download_process REPOSITORY FILE FOLDER REVISION`: one download from Hugging Face.

A process of its own, as nothing but a kill stops a download through `hf_xet`. Each line of output is JSON: the
bytes done and the bytes in all, or the reason for a failure. It ends when its standard input closes.
"""

import json
import os
import sys
import threading
from typing import Any

import huggingface_hub
from tqdm import tqdm

from worker.models.hub import HUB_ERRORS, explain


class _Relay(tqdm):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        super().__init__(total=options.get("total"), initial=options.get("initial", 0), disable=True)

    def update(self, n: float | None = 1) -> None:
        self.n += n or 0
        _tell({"done": self.n, "total": self.total})

    # Having these keeps Xet downloads from drawing a second bar, of bytes on the wire.
    def update_transfer(self, *_: object, **__: object) -> None:
        pass

    set_transfer_postfix_str = set_postfix_str = update_transfer


def _tell(news: dict[str, object]) -> None:
    os.write(1, f"{json.dumps(news)}\n".encode())


def _follow_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def main(repository: str, name: str, folder: str, revision: str) -> None:
    threading.Thread(target=_follow_parent, daemon=True).start()
    try:
        huggingface_hub.hf_hub_download(
            repository, name, revision=revision or None, local_dir=folder, tqdm_class=_Relay
        )
    except HUB_ERRORS as error:
        _tell({"error": explain(error, repository, folder)})
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
