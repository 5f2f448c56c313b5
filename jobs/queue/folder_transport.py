"""kombu's filesystem transport, made safe against a full disk and a reader that comes too soon."""

import json
import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem, virtual


class Channel(filesystem.Channel):
    # Bindings stay in memory: one control file left empty by a full disk would stop every later send.
    supports_fanout = False
    get_table = virtual.Channel.get_table

    def _put(self, queue: str, message: object, **_: object) -> None:  # type: ignore[override]
        name = f"{time.time_ns()}_{uuid.uuid4().hex}"
        draft = Path(self.data_folder_out, f"{name}.draft")
        try:
            draft.write_text(json.dumps(message))
            draft.rename(draft.with_name(f"{name}.{queue}.msg"))
        except OSError as error:
            error.filename = self.data_folder_out
            raise
        finally:
            draft.unlink(missing_ok=True)

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        """Take a message by removing its file. kombu would move it to /tmp, which may be another, full, disk."""
        for file in sorted(Path(self.data_folder_in).glob(f"*.{queue}.msg")):
            try:
                content = file.read_bytes()
                file.unlink()
                return json.loads(content)
            except (FileNotFoundError, ValueError):  # taken by another worker, or cut short by a power failure
                continue
        raise Empty


class Transport(filesystem.Transport):
    Channel = Channel
