"""The examples of the manual, at sizes that suit a test."""

import re

from support import ROOT

EXAMPLES = ROOT / "docs" / "examples"


def shrunk(text, **sizes):
    """The code with other values for its named constants, as a reader would edit them."""
    for name, size in sizes.items():
        text, count = re.subn(rf"(?m)^{name} = .*", f"{name} = {size!r}", text)
        assert count == 1, name
    return text
