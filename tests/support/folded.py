"""A reader of folded output that accepts the documented grammar and nothing more."""

import re
from typing import NamedTuple, Optional, Tuple
from urllib.parse import unquote

MARKER_PATH = "<pybpfprof>"


def _text(forbidden):
    return rf"(?:[^%;\x00-\x1f\x7f-\x9f{forbidden}]|%[0-9A-Fa-f]{{2}})"


_NAME, _PATH, _COMMAND = _text(r"\s"), _text("():"), _text('"')
_FRAME = re.compile(rf"({_NAME}+) \(({_PATH}+):(0|[1-9][0-9]*)\)")
_PROCESS = re.compile(rf'process (0|[1-9][0-9]*):"({_COMMAND}*)"')
_LINE = re.compile(r"(.+) ([1-9][0-9]*)")


class Frame(NamedTuple):
    name: str
    path: str
    line: int

    @property
    def is_marker(self):
        return self.path == MARKER_PATH


class Stack(NamedTuple):
    pid: Optional[int]
    command: Optional[str]
    frames: Tuple[Frame, ...]  # outermost first
    count: int

    @property
    def names(self):
        return tuple(frame.name for frame in self.frames)

    @property
    def leaf(self):
        return self.frames[-1]


def _decode(text):
    return unquote(text, errors="surrogateescape")


def _match(pattern, text):
    match = pattern.fullmatch(text)
    if not match:
        raise ValueError(f"not in the folded grammar: {text[:300]!r}")
    return match.groups()


def _parse_line(line):
    stack, count = _match(_LINE, line)
    pieces = stack.split(";")
    pid = command = None
    if len(pieces) > 1 and _PROCESS.fullmatch(pieces[0]):
        pid, command = _match(_PROCESS, pieces.pop(0))
        pid, command = int(pid), _decode(command)
    fields = (_match(_FRAME, piece) for piece in pieces)
    frames = tuple(Frame(_decode(name), _decode(path), int(at)) for name, path, at in fields)
    return Stack(pid, command, frames, int(count))


def parse_folded(data):
    """Turns bytes or text into a list of Stack, decoded. Raises ValueError on any flaw."""
    text = data.decode() if isinstance(data, bytes) else data
    *lines, rest = text.split("\n")
    if rest:
        raise ValueError(f"the last line has no line feed: {rest[:300]!r}")
    return [_parse_line(line) for line in lines]
