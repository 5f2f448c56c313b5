"""Stock llama-server's share of right labels, on the documents that `nightmill eval` draws with the same options."""

import argparse
from pathlib import Path

from benchmarks import peers, product


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of LABEL/*.txt")
    parser.add_argument("--server", type=Path, required=True, help="the llama-server program")
    parser.add_argument("--sample", type=int, help="default: all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--model", default="granite-1b")
    options = parser.parse_args()
    files = product.draw(options.data, options.sample, options.seed)
    with peers.server(options.server, product.model_file(options.model), product.cpus()) as server:
        answers = server.answer_all([file.read_text() for file in files], product.labels_of(options.data))
    right = sum(file.parent.name == answer.label for file, answer in zip(files, answers, strict=True))
    print(f"{options.data.name}: {right} of {len(files)} right ({right / len(files):.1%})")


if __name__ == "__main__":
    main()
