"""JSON and JSON Lines, as they stand, but with the escapes in strings spelled out."""

import json
import re

from jobs.intake.content import Content, UnpackBudget
from jobs.intake.formats.text import decode

# Runs, so that the halves of a surrogate pair stay together. Parsing the whole would round numbers, drop repeated
# keys, and refuse comments and cut-off logs.
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\[\\/bfnrt])++")


def read(data: bytes, budget: UnpackBudget) -> Content:
    return Content([_ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), decode(data))])
