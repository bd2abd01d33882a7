"""Train a Llama 3 style tokenizer, or take someone else's."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from ...core import chat
from ...core.artifacts import Outcome, Source
from ...core.errors import UserError
from ...core.lots import lots
from ...core.parquet import open_table
from ...core.progress import counting
from ...core.recipe.mix import Tokenizer as Settings
from ...core.storage import file_names, read_json, write_json

PATTERN = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
PATTERN += r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
# A chat model's own `eos_token` ends a turn, not a document, so the usual names come first.
DOCUMENT_ENDS = (chat.END, "<|endoftext|>", "</s>", "<eos>")
SEPARATOR = "[SEP]"


def sample_texts(documents: Path, share: float) -> Iterator[list[str]]:
    paths = [documents / name for name in file_names(documents) if name.endswith(".parquet")]
    update = counting("reading", len(paths))
    for number, path in enumerate(paths):
        with open_table(path) as file:
            for batch in file.iter_batches(256, columns=["id", "text"]):
                yield batch["text"].filter(lots(batch["id"].to_pylist()) < share).to_pylist()
        update(number + 1)


def train(documents: Path, text_bytes: int, config: Settings, folder: Path) -> Outcome:
    tokenizer = Tokenizer(models.BPE(ignore_merges=True))
    split = pre_tokenizers.Split(Regex(PATTERN), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=config.vocabulary, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(sample_texts(documents, config.sample_bytes / max(1, text_bytes)), trainer)
    names = chat.special_tokens(config.special_tokens)
    tokenizer.add_special_tokens([AddedToken(name, normalized=False, special=True) for name in names])
    begin = [(chat.BEGIN, tokenizer.token_to_id(chat.BEGIN))]
    tokenizer.post_processor = processors.TemplateProcessing(
        f"{chat.BEGIN} $A", f"{chat.BEGIN} $A {chat.BEGIN} $B", begin
    )
    return save(tokenizer, chat.BEGIN, chat.END, folder)


def read_named(source: Source) -> tuple[Tokenizer, dict[str, Any]]:
    """The tokenizer, and its settings."""
    path = Path(source.path)
    if source.revision:
        from huggingface_hub import hf_hub_download

        with suppress(OSError):
            path = Path(hf_hub_download(source.path, "tokenizer.json", revision=source.revision))
            hf_hub_download(source.path, "tokenizer_config.json", revision=source.revision)
    path = path / "tokenizer.json" if path.is_dir() else path
    try:
        if path.is_file():
            beside = path.with_name("tokenizer_config.json")
            return Tokenizer.from_file(str(path)), read_json(beside) if beside.exists() else {}
        from transformers import AutoTokenizer

        converted: Any = AutoTokenizer.from_pretrained(source.path, revision=source.revision)
        if converted.vocab_size <= len(converted.all_special_tokens):
            raise ValueError("it has no vocabulary")
        return converted.backend_tokenizer, converted.special_tokens_map
    except Exception as error:  # The library raises nothing narrower.
        raise UserError(f"{source.path} is not a Hugging Face tokenizer: {error}") from None


def adopt(source: Source, folder: Path) -> Outcome:
    tokenizer, settings = read_named(source)
    begin, end = (t["content"] if isinstance(t, dict) else t for t in map(settings.get, ("bos_token", "eos_token")))
    added = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    end = next((name for name in (*DOCUMENT_ENDS, end, SEPARATOR) if name in added), None)
    if not end:
        raise UserError(
            f"{source.path} has no token to end a document with. Name an eos_token in tokenizer_config.json."
        )
    tokenizer.add_special_tokens([end])  # An added token that is not special is found in any text that spells it.
    # A document begins with a token only where the tokenizer itself puts one.
    tokenizer.no_padding()
    tokenizer.no_truncation()
    leading = tokenizer.encode("").tokens[:1]
    if leading and leading[0] != end:
        return save(tokenizer, leading[0], end, folder)
    return save(tokenizer, end if begin else None, end, folder)


def save(tokenizer: Tokenizer, begin: str | None, end: str, folder: Path) -> Outcome:
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": begin, "eos_token": end}
    write_json(folder / "tokenizer_config.json", settings | {"clean_up_tokenization_spaces": False})
    tokenizer.save(str(folder / "tokenizer.json"))
    return {"metrics": {"vocabulary": tokenizer.get_vocab_size()}}
