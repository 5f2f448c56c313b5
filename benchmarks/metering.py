"""The CPU time that metering takes, as a share of this machine's.

A difference of under 1% in throughput would drown in noise, so this times the work itself: a worker's sampling and
settling, and a busy child's reports and timeline, at their real intervals, with the costliest kind of meter.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from jobs.settings import Settings
from jobs.store import energy
from jobs.store.schema import open_database
from jobs.store.step_types import EngineWork
from tests.support import records
from worker.child.heartbeat import Heartbeat
from worker.host.power import Sampler
from worker.host.topology import read_machine

_SLOTS, _TURNS_A_SECOND, _UPKEEP_SECONDS = 16, 10, 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--command", default="echo 84.5")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        settings, machine = Settings(home=Path(home), meter_command=options.command), read_machine()
        database = open_database(settings)
        shift = records.new_shift(database, records.new_job(database, _SLOTS))
        shares = {records.take(database, shift, holding=True).attempt_id: 1 / _SLOTS for _ in range(_SLOTS)}
        sampler, before = Sampler(settings, machine), os.times()
        with Heartbeat(database, settings, shift.id, [0]) as heartbeat:
            for turn in range(options.seconds * _TURNS_A_SECOND):
                heartbeat.cpu_account.switch(shares)
                heartbeat.timeline.work += EngineWork(0, _SLOTS, 0, 1 / _TURNS_A_SECOND)
                if turn % (_UPKEEP_SECONDS * _TURNS_A_SECOND) == 0:
                    energy.add_reading(database, "host", sampler.sample())
                    energy.settle(database, "host")
                time.sleep(1 / _TURNS_A_SECOND)
        after = os.times()
    used = (sum(after[:4]) - sum(before[:4])) / (after.elapsed - before.elapsed)
    print(f"{used:.2%} of one core, {used / len(machine.cores):.2%} of {len(machine.cores)}")


if __name__ == "__main__":
    main()
