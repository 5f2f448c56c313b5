"""What each release stored, in a folder named for its commit. `record.py` adds one."""

import shutil
from pathlib import Path

from tests.support import tiny_embedding

FOLDER = Path(__file__).parent
RELEASES = sorted(file.parent.name for file in FOLDER.glob("*/sqlite.json.xz"))
#: Stands for the address of a server that was down.
HOOK = "json://hook.invalid/"
_MODEL = "qwen3-30b-a3b"


def use_model(site, file):
    """Under a name of the catalogue, since a job would keep a path."""
    folder = site.root / "models" / _MODEL
    folder.mkdir(parents=True)
    shutil.copy(file, folder / "tiny.gguf")
    tiny_embedding.install(folder.parent)
    site.settings |= {"model": _MODEL, "model_dir": folder.parent}


def shown(site):
    """All that the commands show of the record, but for what moves with the clock."""
    return {
        "benches": site.json("bench", "--history"),
        "jobs": [
            {
                "status": {
                    key: value for key, value in status.items() if not key.startswith(("eta", "expect", "wait"))
                },
                "stats": stats,
                "rows": list(site.rows(status["id"]).values()),
            }
            for status, stats in zip(site.json("status"), site.json("stats"), strict=True)
        ],
    }
