"""A process of the pool. For each file it sends the path of each member as it comes to it, and then the items."""

import os
import sys
from multiprocessing.connection import Connection
from pathlib import Path

from jobs.intake.confinement import confine
from jobs.intake.extract import Extraction


def main() -> None:
    confine()
    pool = Connection(os.dup(sys.stdin.fileno()))
    while True:
        file, ocr, given_up = pool.recv()
        pool.send(Extraction(ocr, pool.send, given_up).of(Path(file)))


if __name__ == "__main__":
    main()
