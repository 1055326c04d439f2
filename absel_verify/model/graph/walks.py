"""The two walks over a graph, of variables or of states, that is given by a function.

NetworkX has both, but importing it takes longer than most verdicts do.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def breadth_first(
    sources: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]
) -> Iterator[Node]:
    """`sources` and all that they lead to. A node is given before its neighbours are asked for."""
    found = list(dict.fromkeys(sources))
    seen = set(found)
    for node in found:
        yield node
        for other in neighbours(node):
            if other not in seen:
                seen.add(other)
                found.append(other)


def connected_components(
    edges: Iterable[tuple[Node, Node]], members: Iterable[Node]
) -> list[list[Node]]:
    """The components of an undirected graph that hold one of `members`, in their order."""
    neighbours: dict[Node, list[Node]] = defaultdict(list)
    for one, other in edges:
        neighbours[one].append(other)
        neighbours[other].append(one)
    components: list[list[Node]] = []
    placed: set[Node] = set()
    for member in members:
        if member not in placed:
            components.append(list(breadth_first([member], neighbours.__getitem__)))
            placed.update(components[-1])
    return components
