"""A learner's own text: reading the file or its columns, and turning characters into ids."""

import csv
import io
import os
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import filterfalse, islice
from pathlib import Path

import chardet
import torch
from torch import Tensor

MAX_BYTES = 100_000_000
# Offered every encoding that it knows, chardet takes Western texts for rare ones, such as DOS's.
CERTAIN = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32"]  # the bytes themselves say so
ENCODINGS = [
    *(*CERTAIN, "utf-16-le", "utf-16-be"),
    *("cp1252", "mac-roman", "cp1250", "iso8859-2", "cp1254"),
    *("cp1251", "koi8-r", "cp1253", "cp1255", "cp1256"),
    *("cp932", "euc-jp", "iso2022_jp_2", "gb18030", "big5", "cp949"),
]
CONTROL = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1f]")  # not bell, tab, line ends, Ctrl-Z, escape


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """A text file as a string, with "\\n" line ends, composed accents and no byte order mark.

    Unless you name the `encoding`, chardet picks one of ENCODINGS. A guess is printed.
    """
    file = Path(path).expanduser()
    data = _read_bytes(file)
    if detected := not encoding:
        encoding = chardet.detect(
            data,
            max_bytes=MAX_BYTES,
            include_encodings=ENCODINGS,
            no_match_encoding="utf-8",
            compat_names=False,
        )["encoding"]
        _refuse_damaged_utf8(data, encoding, file)
    text = _decode(data, encoding, file)
    if control := CONTROL.search(text):
        raise _binary(file, control)
    text = re.sub("\r\r\n|\r\n|[\r\x85\u2028\u2029]", "\n", text.replace("\ufeff", ""))
    text = text.removesuffix("\x1a")  # how DOS programs mark the end of a file
    if not text.strip():
        raise ValueError(f"{file} is empty. Choose a file with some text in it.")
    if detected and encoding and encoding not in CERTAIN:
        _print_guess(file, encoding, text)
    return unicodedata.normalize("NFC", text)


def _print_guess(file: Path, encoding: str, text: str) -> None:
    """With a word for each of the first few special characters, so that a wrong guess is seen."""
    words = []
    for character in islice(dict.fromkeys(filterfalse(str.isascii, text)), 6):
        at = text.index(character)
        words += [word for word in text[max(0, at - 15) : at + 15].split() if character in word][:1]
    line = (
        f"Read {file.name} as {encoding}, which is a guess: "
        f"{' '.join(dict.fromkeys(words)) or text[:30]!r}. "
        "If that looks wrong, save the file as UTF-8, or name its encoding with encoding=."
    )
    output = sys.stdout.encoding or "utf-8"
    print(line.encode(output, "backslashreplace").decode(output))


def _read_bytes(file: Path) -> bytes:
    if file.is_dir():
        raise IsADirectoryError(f"{file} is a folder. Name a text file inside it.")
    try:
        with file.open("rb") as stream:
            too_big = file.stat().st_size > MAX_BYTES
            data = b"" if too_big else stream.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise FileNotFoundError(
            f"There is no file {file.resolve()}. Put it beside the notebook, or give its full path."
        ) from None
    except PermissionError:
        raise PermissionError(f"You may not read {file}. Copy it, and name the copy.") from None
    if too_big or len(data) > MAX_BYTES:
        raise ValueError(
            f"{file} is too large: the limit is {MAX_BYTES // 10**6} MB. "
            "Save a part of it as a new file; 1 MB is plenty."
        )
    return data


def _decode(data: bytes, encoding: str | None, file: Path) -> str:
    """chardet gives None for a binary file, but also for a text that starts like one: "BMW"."""
    if data.startswith((b"%PDF-", b"\x1f\x8b")):  # a PDF can pass for ASCII, and gzip for UTF-16
        raise _binary(file)
    try:
        return data.decode(encoding or "utf-8")
    except LookupError:
        raise ValueError(
            f"{encoding!r} is not a text encoding. Try 'utf-8', 'utf-16' or 'cp1252'."
        ) from None
    except UnicodeDecodeError as error:
        if encoding is None:
            raise _binary(file) from None
        raise ValueError(
            f"{file} is not valid {encoding} at byte {error.start}: it is cut off, or in another "
            "encoding. Save it again as UTF-8, or name the right one with encoding=."
        ) from None


def _refuse_damaged_utf8(data: bytes, encoding: str | None, file: Path) -> None:
    """One stray byte makes chardet give up on UTF-8, which would garble every other accent."""
    if encoding and not encoding.startswith(("utf", "ascii")):
        as_utf8 = data.decode("utf-8", errors="replace")
        unreadable = as_utf8.count("\ufffd")
        readable = len(as_utf8) - len(as_utf8.encode("ascii", errors="ignore")) - unreadable
        if readable > unreadable + 2:
            _decode(data, "utf-8", file)


def _binary(file: Path, control: re.Match[str] | None = None) -> ValueError:
    clue = ""
    if control:
        line = control.string.count("\n", 0, control.start()) + 1
        clue = f" (line {line:,} has the control character {control[0]!r})"
    return ValueError(
        f"{file} looks like a binary file{clue}. Save it as plain text (.txt) in UTF-8. "
        "If it is text already, name its encoding, as in read_text(path, encoding='utf-16-le')."
    )


def read_columns(
    path: str | os.PathLike[str], *headings: str, encoding: str | None = None
) -> list[tuple[str, ...]]:
    """The cells under `headings` in a spreadsheet's CSV file, as one tuple of texts for each row.

    The header is the first row that has all the headings, in any case. Empty rows are skipped.
    """
    if Path(path).suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise ValueError(f"{path} is a workbook. Save its sheet as CSV, and name that file.")
    text, wanted = read_text(path, encoding), [_tidy(heading).lower() for heading in headings]
    lines = io.StringIO(text).readlines()
    for start, line in enumerate(lines[:100]):
        for separator in ",;\t|":
            header = [
                _tidy(cell).lower()
                for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            ]
            if set(wanted) <= set(header):
                return _cells_under(wanted, header, _rows(lines, start + 1, separator, path), path)
    raise ValueError(
        f"No row of {path} has the headings {' and '.join(map(repr, headings))}. It begins "
        f"{text[:80]!r}. Use the headings that it has, or add a row of them at the top."
    )


def _tidy(cell: str) -> str:
    return " ".join(cell.split())


def _rows(
    lines: list[str], skip: int, separator: str, path: object
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with its number in the spreadsheet."""
    reader = csv.reader(lines[skip:], delimiter=separator, skipinitialspace=True, strict=True)
    number = skip
    try:
        for number, cells in enumerate(reader, skip + 1):
            if "".join(cells).strip():
                yield number, [_tidy(cell) for cell in cells]
    except csv.Error as error:
        raise ValueError(
            f"Row {number + 1} of {path} cannot be read ({error}). Look for a double quote that "
            "is not closed, or open the file in a spreadsheet and save it again as CSV."
        ) from None


def _cells_under(
    wanted: list[str], header: list[str], rows: Iterable[tuple[int, list[str]]], path: object
) -> list[tuple[str, ...]]:
    if twice := [heading for heading in wanted if header.count(heading) > 1]:
        raise ValueError(f"Two columns of {path} are headed {twice[0]!r}. Rename one of them.")
    found = []
    for number, cells in rows:
        named = dict(zip(header, cells))
        if any(cells[len(header) :]):
            raise ValueError(
                f"Row {number} of {path} has more cells than there are headings. "
                "Put any text that holds a comma or a semicolon in double quotes."
            )
        if empty := [heading for heading in wanted if not named.get(heading)]:
            raise ValueError(
                f"Row {number} of {path} has nothing under {empty[0]!r}. "
                "Fill it in, or delete the row."
            )
        if [cell.lower() for cell in cells] != header:  # joined files repeat the header
            found.append(tuple(named[heading] for heading in wanted))
    if not found:
        raise ValueError(f"{path} has headings, but no rows under them. Add some.")
    return found


class Characters:
    """The simplest tokeniser: every character that occurs in a text gets an id."""

    def __init__(self, text: str) -> None:
        self.characters = sorted(set(text))
        self.ids = {character: i for i, character in enumerate(self.characters)}

    def __len__(self) -> int:
        return len(self.characters)

    def encode(self, text: str) -> Tensor:
        if not set(text) <= self.ids.keys():
            text = unicodedata.normalize("NFC", text)
        if not text:
            raise ValueError("The text is empty. Give at least one character.")
        if unseen := sorted(set(text) - self.ids.keys()):
            raise ValueError(
                f"The model has never seen {', '.join(map(repr, unseen))}. Use only characters "
                f"from its training text, such as {''.join(self.characters[:80])!r}."
            )
        return torch.tensor([self.ids[character] for character in text])

    def decode(self, ids: Tensor) -> str:
        return "".join(self.characters[i] for i in ids.tolist())


def split_text(ids: Tensor, window: int) -> tuple[Tensor, Tensor]:
    """Nine tenths to train on and one tenth to test on, each longer than one window."""
    needed = 10 * (window + 1)
    if len(ids) < needed:
        raise ValueError(
            f"The text is too short: it has {len(ids):,} characters, and windows of {window} need "
            f"at least {needed:,}. Use a longer file; 100,000 characters or more work best."
        )
    cut = len(ids) - len(ids) // 10
    return ids[:cut], ids[cut:]


def random_windows(ids: Tensor, size: int, length: int) -> Tensor:
    """`size` runs of `length` consecutive ids, from random places."""
    starts = torch.randint(len(ids) - length + 1, (size, 1))
    return ids[starts + torch.arange(length)]
