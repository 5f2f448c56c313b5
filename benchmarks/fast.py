"""`--fast` on a whole folder, against a full read and stock llama-server, whose rates are taken on some of it.

Afterwards every document that a shortcut answered is read in full, for the true agreement.
"""

import argparse
import json
import random
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean

from benchmarks import peers, product, race
from jobs.task import Task

#: About 200 tokens.
LETTERHEAD = """EXAMPLE PRESS CUTTINGS LIMITED
Reading Room 4, 12 Example Street, Exampleton EX1 2MP. Telephone 01632 960 000. Open Monday to Friday, 8.30 to 17.30.

This copy is supplied to the subscriber named on the covering sheet, and is for that subscriber's own use alone. It may
not be copied, stored, forwarded or shown to anyone else without our written consent. If it has reached you by mistake,
please tell the reading room at once and destroy every page. We take care to reproduce each item faithfully, but we give
no warranty that it is complete, and we accept no liability for any loss that comes of relying on it. Our standard terms
apply and can be had on request. Please quote your subscriber number in all correspondence. The item follows.

"""
_TURN_SECONDS = 4.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of LABEL/*.txt")
    parser.add_argument("--server", type=Path, help="the llama-server program")
    parser.add_argument("--documents", type=int, help="drawn at random; default: all")
    parser.add_argument("--timed", type=int, default=50, help="how many of them the other sides do")
    parser.add_argument("--letterhead", action="store_true", help="put the same 200 tokens before each")
    parser.add_argument("--expect", type=float, default=1, help="the gain, roughly; only to keep the sides in step")
    parser.add_argument("--home", type=Path, help="your own, which may have the full read already")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--model", default="granite-1b")
    options = parser.parse_args()
    files, labels = product.draw(options.data, options.documents, options.seed), product.labels_of(options.data)
    texts = [LETTERHEAD * options.letterhead + file.read_text() for file in files]
    timed = random.Random(options.seed).sample(texts, min(len(texts), options.timed))
    task = ("--labels", ",".join(labels), "--model", options.model)
    weights = [sum(Task.of(labels=labels).weight(len(text.encode())) for text in some) for some in (texts, timed)]
    scale = weights[0] / weights[1]

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder, home), (some, other_home) = product.prepare(scratch / "all", texts), product.prepare(scratch, timed)
        home, turn_seconds = options.home or home, _TURN_SECONDS * options.expect / scale
        entrants = {
            "--fast": (stack.enter_context(race.enter_nightmill(home, folder, *task, "--fast")), _TURN_SECONDS),
            "A full read": (
                stack.enter_context(race.enter_nightmill(other_home, some, *task, is_second=True)),
                turn_seconds,
            ),
        }
        if options.server:
            server = stack.enter_context(
                peers.server(options.server, product.model_file(options.model), product.cpus())
            )
            entrant = race.enter_peer(server, lambda peer: peer.answer_all(timed, labels))
            entrants["Stock llama-server"] = (entrant, 1.4 * turn_seconds)
        fast, *others = race.race(list(entrants.values()))
        print(json.dumps(json.loads(product.nightmill(home, "stats", "last", "--json"))["fast"], indent=2))
        print(f"--fast: {fast.seconds:.0f} s, {3600 * len(texts) / fast.seconds:,.0f} documents an hour")
        for name, other in zip(list(entrants)[1:], others, strict=True):
            print(
                f"{name}: {other.seconds:.0f} s for {len(timed)}; {scale * other.seconds / fast.seconds:.2f}× as long"
            )
        product.nightmill(home, "run", str(folder), *task, "--json")
        full = [row["label"] for row in product.rows(home)]
    quick, truths = [answer.label for answer in fast.answers], [file.parent.name for file in files]
    for name, pair in {
        "Agreement": (quick, full),
        "Right with --fast": (quick, truths),
        "In full": (full, truths),
    }.items():
        print(f"{name}: {fmean(label == other for label, other in zip(*pair, strict=True)):.1%}")


if __name__ == "__main__":
    main()
