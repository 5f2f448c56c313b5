"""Make the publisher's vectors that tests/worker/engine/test_embedder.py compares ours with.

It needs torch, so it runs in an environment of its own that has sentence-transformers:

    python benchmarks/embedding_reference.py CHECKPOINT_FOLDER tests/worker/engine/embedding_reference.json

The folder is a download of the repository and revision that `worker.models.catalogue.EMBEDDING` names.
The texts are those that the JSON file holds already.
"""

import base64
import json
import sys
from importlib.metadata import version
from pathlib import Path

MOST_TOKENS = 256


def main(checkpoint: str, target: str) -> None:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(checkpoint, device="cpu", model_kwargs={"dtype": "float32"})
    model.max_seq_length = MOST_TOKENS
    # A marker in a user's text stays text in Nightmill, so the publisher's tokenizer is told to do likewise.
    model.tokenizer.split_special_tokens = True
    samples = json.loads(Path(target).read_text())["samples"]
    for sample in samples.values():
        vector = model.encode(sample["text"], normalize_embeddings=True)
        sample["tokens"] = len(model.tokenizer(sample["text"], truncation=True, max_length=MOST_TOKENS)["input_ids"])
        sample["vector"] = base64.b64encode(vector.astype("<f2").tobytes()).decode()
    packages = ", ".join(f"{name} {version(name)}" for name in ("sentence-transformers", "transformers", "torch"))
    method = f"benchmarks/embedding_reference.py with {packages}. Computed in float32, stored as Base64 of float16."
    Path(target).write_text(json.dumps({"method": method, "samples": samples}, ensure_ascii=False, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
