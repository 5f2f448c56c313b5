"""A process of the pool. For each file it sends each member's path as it comes to it, each item, and then None.

After a long text it waits for word to go on, so that it does not read the next while that one is being stored.
"""

import os
import pickle
import sys
from itertools import islice
from multiprocessing.connection import Connection
from pathlib import Path

from jobs.intake.confinement import confine
from jobs.intake.content import LONG_TEXT_CHARACTERS
from jobs.intake.extract import Extraction


def main() -> None:
    confine()
    pool = Connection(os.dup(sys.stdin.fileno()))
    while True:
        file, ocr, columns, given_up, sent_before = pool.recv()
        source = Path(file) if isinstance(file, str) else file
        for item in islice(Extraction(ocr, pool.send, given_up, columns).of(source), sent_before, None):
            data, is_long = pickle.dumps(item), len(item.text) > LONG_TEXT_CHARACTERS
            del item  # or it would be held while the next is read
            pool.send_bytes(data)
            del data
            if is_long:
                pool.recv()
        pool.send(None)


if __name__ == "__main__":
    main()
