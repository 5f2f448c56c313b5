"""`python -m install.model check|fetch`: what can be done for the models before llama.cpp is compiled."""

import sys

from jobs.cli.progress import Bar
from jobs.errors import NightmillError
from jobs.settings import load_settings
from worker.host.topology import read_machine
from worker.models import library
from worker.models.catalogue import EMBEDDING, GB, HubModel, parse_model

_KERNEL_SHARE = 0.15  # of a machine's memory, at most, that Linux keeps out of what it reports


def check(model: HubModel) -> None:
    memory_bytes = read_machine().memory_bytes
    if 0 < memory_bytes < model.memory_bytes * (1 - _KERNEL_SHARE):
        raise NightmillError(
            f"{model.name} needs a machine with {model.memory_bytes / GB:.0f} GB of memory, "
            f"and this one has {memory_bytes / GB:.1f} GB."
        )
    library.check_room(model, load_settings())


def main(step: str) -> None:
    settings = load_settings()
    for model in (parse_model(settings.model), EMBEDDING):
        if not isinstance(model, HubModel) or library.find(model, settings.model_dir):
            continue
        if step == "check":
            check(model)
        else:
            with Bar(shares_terminal=True) as bar:
                library.fetch_ahead(model, settings, bar.say, bar.show)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except NightmillError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
