"""Read KFD's topology: its nodes, with their memory banks and links."""

from collections.abc import Mapping
from dataclasses import field

from rdna1fix.frozen import frozen
from rdna1fix.probes.tree import Tree, unsigned

NODES = "/sys/class/kfd/kfd/topology/nodes"
_REAL_NODES = "/sys/devices/virtual/kfd/kfd/topology/nodes"


@frozen
class MemoryBank:
    """One memory bank of a node. Its size is in bytes."""

    heap_type: int | None = None
    size: int | None = None
    flags: int | None = None


@frozen
class IoLink:
    """A connection from one node to another, such as a PCIe link."""

    type: int | None = None
    node_to: int | None = None
    flags: int | None = None


@frozen
class KfdNode:
    """A node of KFD's topology. `index` is its folder's name; a denied node has no properties."""

    index: int
    properties: Mapping[str, int] = field(default_factory=dict)
    banks: tuple[MemoryBank, ...] = ()
    links: tuple[IoLink, ...] = ()
    denied: bool = False


def parse_properties(content: str) -> tuple[dict[str, int], list[str]]:
    """Return the `name number` pairs of a properties file, and the lines that are not such."""
    values, unread = {}, []
    for line in content.splitlines():
        words = line.split()
        number = unsigned(words[1]) if len(words) == 2 else None
        if number is not None:
            values[words[0]] = number
        elif words:
            unread.append(line)
    return values, unread


def _properties(tree: Tree, folder: str) -> dict[str, int]:
    path = f"{folder}/properties"
    content = tree.text(path, required=True)
    if content is None:
        return {}
    values, unread = parse_properties(content)
    if unread:
        tree.note(path, "unparsable", repr(unread[0][:40]))
    elif not values:
        tree.note(path, "unparsable", "empty")
    return values


def _numbered(tree: Tree, folder: str) -> list[int]:
    return sorted(int(name) for name in tree.names(folder) if name.isascii() and name.isdigit())


def _parts(tree: Tree, folder: str) -> list[dict[str, int]]:
    return [_properties(tree, f"{folder}/{number}") for number in _numbered(tree, folder)]


def _node(tree: Tree, folder: str, index: int) -> KfdNode:
    known_gaps = len(tree.gaps)
    properties = _properties(tree, folder)
    if any(gap.kind == "not-permitted" for gap in tree.gaps[known_gaps:]):
        return KfdNode(index, denied=True)
    banks = tuple(
        MemoryBank(bank.get("heap_type"), bank.get("size_in_bytes"), bank.get("flags"))
        for bank in _parts(tree, f"{folder}/mem_banks")
    )
    links = tuple(
        IoLink(link.get("type"), link.get("node_to"), link.get("flags"))
        for link in _parts(tree, f"{folder}/io_links")
    )
    return KfdNode(index, properties, banks, links)


def probe_kfd(tree: Tree) -> tuple[KfdNode, ...]:
    """Return every node in the kernel's order, or nothing if there is no topology."""
    nodes = NODES if tree.exists(NODES) else _REAL_NODES
    return tuple(_node(tree, f"{nodes}/{index}", index) for index in _numbered(tree, nodes))
