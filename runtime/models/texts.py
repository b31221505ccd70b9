"""A model's tokenizer."""

from pathlib import Path
from typing import Any

from ...hwconfigs.errors import NpulabError
from ...hwconfigs.files import read_text
from .repository import HUB_EXTRA, is_repository, open_repository

_FILE, _MOST_BYTES = "tokenizer.json", 1 << 27


def tokenizer_of(model: Any) -> Any:
    """From a repository, from that file itself, or from beside the model's file."""
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise NpulabError(f"text needs tokenizers. {HUB_EXTRA}") from None
    name = str(model) if isinstance(model, str | Path) else ""
    if name and is_repository(name):
        repository = open_repository(name)
        path = repository.fetch(_FILE) if _FILE in repository.files else None
    else:
        path = Path(name) if name.lower().endswith(".json") else Path(name).parent / _FILE
    if not name or path is None or not path.is_file():
        raise NpulabError(f"{name or 'the model'}: has no {_FILE}. Put one beside it.")
    text = read_text(path, _MOST_BYTES)
    try:
        tokenizer = Tokenizer.from_str(text)
    except Exception as error:  # it raises nothing narrower
        raise NpulabError(
            f"{path}: is no tokenizer: {str(error)[:200]}. Download it again."
        ) from None
    return (
        tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    )  # from its version 1.0
