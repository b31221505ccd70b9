"""Generates text on the ISS with distilgpt2's real weights. It needs the hub extra."""

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from npulab.runtime import Generator

REPOSITORY, PROMPT = "distilbert/distilgpt2", "The best way to learn a language is"

tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
if hasattr(tokenizer, "compile"):  # from version 1.0 of tokenizers
    tokenizer = tokenizer.compile()

generator = Generator(f"hf:{REPOSITORY}", "qc-u", context=64)
added = generator.generate(list(tokenizer.encode(PROMPT).ids), 24)
print(PROMPT + tokenizer.decode(list(added)).rstrip())
print(f"{generator.job.report.fps:,.0f} tokens per second on the simulated machine")
