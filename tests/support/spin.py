"""What a profile of tests/workloads/spin.py must look like."""

from .folded import Frame
from .live import total
from .paths import WORKLOADS

SPIN = WORKLOADS / "spin.py"


def frame_at(name, source, text):
    """The frame of function `name` at the one line of `source` that holds `text`."""
    lines = enumerate(source.read_text().splitlines(), 1)
    (number,) = [number for number, line in lines if text in line]
    return Frame(name, str(source), number)


SPIN_FRAMES = (
    frame_at("<module>", SPIN, "    outer("),
    frame_at("outer", SPIN, "    inner()"),
    frame_at("inner", SPIN, "# hot"),
)


def assert_spinning(stacks, frames=SPIN_FRAMES, share=0.9):
    """At least that share of the samples have exactly these frames."""
    matching = total(stack for stack in stacks if stack.frames == tuple(frames))
    assert matching >= max(share * total(stacks), 1), stacks
