import argparse
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks import chaos
from benchmarks.chaos.audit import audit
from benchmarks.chaos.faults import Chaos

BUGS = ("lose", "double", "stick", "overcharge", "overrule", "hurry", "omit", "litter")

parser = argparse.ArgumentParser(description=chaos.__doc__)
parser.add_argument("set_up", choices=["single", "fleet"])
parser.add_argument("--faults", type=int, default=100)
parser.add_argument("--minutes", type=float, default=float("inf"), help="throw no more faults after this time")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--plant", choices=BUGS, nargs="+", default=[], help="bugs, for the checks to find")
parser.add_argument("--patience", type=float, default=900, help="seconds after the last fault until work is stuck")
parser.add_argument("--keep", type=Path, help="a new folder for the documents and logs, to look at afterwards")
options = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch:
    root = options.keep or Path(scratch)
    root.mkdir(exist_ok=True)
    root.chmod(0o711)  # PostgreSQL runs as another user
    with closing(Chaos(root, options.set_up == "fleet", options.seed, options.plant)) as night:
        thrown = night.throw(options.faults, 60 * options.minutes)
        print(f"{thrown.total()} faults:", ", ".join(f"{name} {count}" for name, count in sorted(thrown.items())))
        raise SystemExit(not audit(night, options.patience))
