"""Compare Nightmill's conversion of a checkpoint with the BF16 GGUF of llama.cpp's convert_hf_to_gguf.py."""

import argparse
import hashlib
import tempfile
from pathlib import Path

import gguf

from worker.engine.model import Model
from worker.models.catalogue import CATALOGUE
from worker.models.convert import convert


def tensor_digest(file: Path) -> str:
    """Of every tensor's name, type, shape and bytes, in any order."""
    digest = hashlib.sha256()
    for tensor in sorted(gguf.GGUFReader(file).tensors, key=lambda tensor: tensor.name):
        digest.update(f"{tensor.name} {tensor.tensor_type.name} {tensor.shape.tolist()}".encode())
        digest.update(tensor.data.tobytes())
    return digest.hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=[name for name, model in CATALOGUE.items() if model.recipe])
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("upstream", type=Path)
    parser.add_argument("texts", type=Path, help="a folder of .txt files to tokenize with both")
    options = parser.parse_args()
    recipe = CATALOGUE[options.name].recipe
    assert recipe is not None
    with tempfile.TemporaryDirectory() as scratch:
        files = Path(scratch, "ours.gguf"), options.upstream
        convert(options.checkpoint, files[0], options.name, recipe.pre_tokenizer)
        digests = {tensor_digest(file) for file in files}
        ours, theirs = ({key: field.contents() for key, field in gguf.GGUFReader(f).fields.items()} for f in files)
        with Model.without_weights(files[0]) as converted, Model.without_weights(files[1]) as other:
            texts = [file.read_text(errors="replace") for file in options.texts.rglob("*.txt")]
            unlike = sum(converted.vocabulary.plain(text) != other.vocabulary.plain(text) for text in texts)
    print(f"tensors: {'identical' if len(digests) == 1 else 'DIFFERENT'}", *digests)
    print(f"texts tokenized differently: {unlike} of {len(texts)}")
    for key in sorted(ours.keys() | theirs.keys()):
        if ours.get(key) != theirs.get(key) and not key.startswith(("general.", "GGUF.")):
            print(f"{key}: ours {ours.get(key)!s:.60}, upstream's {theirs.get(key)!s:.60}")
    raise SystemExit(len(digests) > 1 or unlike > 0)


if __name__ == "__main__":
    main()
