"""A process of the pool. For each file it sends each member's path as it comes to it, each item, and then None."""

import os
import sys
from itertools import islice
from multiprocessing.connection import Connection
from pathlib import Path

from jobs.intake.confinement import confine
from jobs.intake.extract import Extraction


def main() -> None:
    confine()
    pool = Connection(os.dup(sys.stdin.fileno()))
    while True:
        file, ocr, given_up, sent_before = pool.recv()
        for item in islice(Extraction(ocr, pool.send, given_up).of(Path(file)), sent_before, None):
            pool.send(item)
            del item  # or it would be held while the next is read
        pool.send(None)


if __name__ == "__main__":
    main()
