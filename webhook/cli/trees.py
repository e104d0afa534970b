"""Draws a cascade's tree: in a terminal, and as a Mermaid flowchart."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from webhook.cli.terminal import Piece, Terminal
from webhook.formatting.text import printable, tally
from webhook.graph.refs import Ref

if TYPE_CHECKING:
    from webhook.planning.tree import Branch


def show_branch(terminal: Terminal, branch: Branch, marks: Mapping[Ref, Piece], indent: str) -> None:
    """Print what is below a branch's own object."""
    plain = terminal.console.options.ascii_only
    tee, corner, bar = ("|- ", "`- ", "|  ") if plain else ("├─ ", "└─ ", "│  ")
    for child in branch.children:
        last = child is branch.children[-1] and not branch.folded
        ref = child.node.ref
        terminal.say((indent + (corner if last else tee), "dim"), str(ref), marks.get(ref, ""))
        show_branch(terminal, child, marks, indent + ("   " if last else bar))
    if branch.folded:
        terminal.say((indent + corner + tally(branch.folded), "dim"))


class Flowchart:
    """Builds the lines of a Mermaid diagram. A box shows its object's name, or its text in `names`.

    A call stops drawing after `edges` arrows of its own, or once the whole diagram exceeds `characters`.
    """

    def __init__(self, names: Mapping[Ref, str]) -> None:
        self.lines = ["flowchart LR"]
        self._names = names
        self._ids: dict[Ref, str] = {}

    def add_tree(self, tree: Branch, edges: int, characters: int, if_cut: str) -> None:
        self.lines.append(f"  {self._box(tree.node.ref)}")
        for drawn, (ref, below) in enumerate(_edges(tree)):
            if drawn == edges or sum(map(len, self.lines)) > characters:
                self.add_note("cut", if_cut)
                break
            parent = self._box(ref)
            child = f"{parent}rest{_label(below)}" if isinstance(below, str) else self._box(below)
            self.lines.append(f"  {parent} --> {child}")

    def add_needs(self, pairs: Sequence[tuple[Ref, Ref]], edges: int, characters: int) -> None:
        """A dotted arrow from each dependent to its provider."""
        for drawn, (dependent, provider) in enumerate(pairs):
            if drawn == edges or sum(map(len, self.lines)) > characters:
                self.add_note("more", f"{len(pairs) - drawn} more needs are broken")
                break
            self.lines.append(f"  {self._box(dependent)} -. needs .-> {self._box(provider)}")
            self.highlight([provider])

    def highlight(self, refs: Iterable[Ref]) -> None:
        """Outline in red those of the objects that are drawn."""
        drawn = (self._ids[ref] for ref in refs if ref in self._ids)
        self.lines += [f"  style {box} stroke:#d1242f,stroke-width:2px" for box in drawn]

    def add_note(self, name: str, words: str) -> None:
        self.lines.append(f"  {name}{_label(words)}")

    def _box(self, ref: Ref) -> str:
        if ref in self._ids:
            return self._ids[ref]
        self._ids[ref] = f"n{len(self._ids)}"
        return self._ids[ref] + _label(self._names.get(ref, str(ref)))


def _label(words: str) -> str:
    """A box's label. All but plain characters become entities, as Mermaid reads quotes, HTML and Markdown."""
    plain = (c if (c.isascii() and c.isalnum()) or c in " ,./-" else f"#{ord(c)};" for c in printable(words))
    # Mermaid 11 takes any line with `direction TB` in it for that statement, even between quotes.
    text = "".join(plain).replace("direction ", "direction#32;")
    return f'["{text}"]'


def _edges(tree: Branch) -> Iterator[tuple[Ref, Ref | str]]:
    """The tree's edges, level by level, so that a diagram that is cut short keeps its top.

    An edge that ends in text leads to the count of what is folded.
    """
    branches = [tree]
    for branch in branches:
        branches += branch.children
        yield from ((branch.node.ref, child.node.ref) for child in branch.children)
        if branch.folded:
            yield branch.node.ref, tally(branch.folded)
