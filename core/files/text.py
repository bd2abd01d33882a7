"""A whole file as text."""

from ..errors import UserError
from .access import File, open_file
from .unpacking import Unpacked

NOT_UTF8 = 'the text is not UTF-8. Save the file as UTF-8 (in Excel, as "CSV UTF-8")'


def read_text(file: File, limit: int) -> str:
    """Every line ends in `\\n`. `limit` is in bytes, after decompression."""
    too_large = UserError(f"{file.name} is over {limit / 2**20:,g} MiB, which is the limit for such a file.")
    if (file.size or 0) > limit:
        raise too_large
    with open_file(file) as raw:
        stream = Unpacked(raw, file.form.compression)
        if stream.fill(limit + 1):
            raise too_large
        data = stream.read(limit)
        if damage := stream.resume():
            raise UserError(f"{file.name}, {stream.place}: {damage}.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{file.name}, line {line}: {NOT_UTF8}.") from None
    # UTF-16 without a byte order mark is full of zeros.
    if "\0" in text[:4]:
        raise UserError(f"{file.name}, line 1: {NOT_UTF8}.")
    return with_newlines(text)


def with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
