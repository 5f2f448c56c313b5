"""`Llama.create_chat_completion` in a process of its own: a line of JSON in, and a line out."""

import json
import os
import sys

from llama_cpp import Llama


def main(model: str, context_tokens: str) -> None:
    threads = len(os.sched_getaffinity(0))
    llama = Llama(model, n_ctx=int(context_tokens), n_threads=threads, n_threads_batch=threads, verbose=False)
    print("ready", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        if request.pop("ignore_eos", False):
            request["logit_bias"] = {llama.token_eos(): -1e9}
        print(json.dumps(llama.create_chat_completion(**request)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
