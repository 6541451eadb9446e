"""Downloads a tokenizer of each kind (BPE, WordPiece, Unigram) for the tests: `fetch_tokenizers.py FOLDER`."""

import os
import sys
from pathlib import Path

MODELS = ("openai-community/gpt2", "google-bert/bert-base-uncased", "google-t5/t5-small")


def main() -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    for model in MODELS:
        hf_hub_download(model, "tokenizer.json", local_dir=Path(sys.argv[1], model.partition("/")[2]))


if __name__ == "__main__":
    main()
