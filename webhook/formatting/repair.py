"""The form of the advice in a denial, a plan or a diagnosis."""

from typing import NamedTuple

IF_MISTAKE = "If this is a mistake,"  # opens the advice on how to undo a delete


class Repair(NamedTuple):
    """One thing that the user can do. The field names are public: they appear in `-o json`."""

    action: str  # in whole sentences
    commands: tuple[str, ...] = ()  # shell commands that carry it out, in order
    destructive: bool = False  # it deletes or stops something, or skips a clean-up
