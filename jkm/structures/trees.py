"""The subtrees of trees, found without recursion."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

from jkm.base.status import JKMError
from jkm.structures.keys import Pieces, as_keys, digest, label_digest, owners

# A list that contains itself, or shares its branches, unfolds without end or nearly so.
MAX_NODES = 2**21
_END = object()


def subtrees(name: str, items: list[Any], ordered: bool) -> Pieces:
    """Return the subtree under each node of each tree."""
    label = functools.cache(functools.partial(label_digest, name))
    trees = [_digests(f"{name}[{i}]", item, label, ordered) for i, item in enumerate(items)]
    return Pieces(owners([len(t) for t in trees]), as_keys([d for t in trees for d in t]))


def _digests(name: str, tree: Any, label: Callable[[Any], bytes], ordered: bool) -> list[bytes]:
    if isinstance(tree, str):
        tree = _parse(name, tree)
    elif not isinstance(tree, list | tuple):
        raise JKMError(
            f"`{name}` is a {type(tree).__name__}, not a tree. Pass `(label, child, ...)`, or a "
            'string such as "(label child ...)".'
        )
    digests: list[bytes] = []
    # For each open node: its label's digest, the children to come, and those that are done.
    path: list[tuple[bytes, Iterator[Any], list[bytes]]] = [(b"", iter([tree]), [])]
    while True:
        own, waiting, done = path[-1]
        node = next(waiting, _END)
        if node is not _END:
            head, children = _split(name, node)
            path.append((label(head), children, []))
            if len(path) + len(digests) > MAX_NODES + 1:
                raise JKMError(
                    f"`{name}` has more than {MAX_NODES:,} nodes, or contains itself. Prune it."
                )
        elif len(path) == 1:
            return digests
        else:
            digests.append(digest(own + b"".join(done if ordered else sorted(done))))
            path.pop()
            path[-1][2].append(digests[-1])


def _split(name: str, node: Any) -> tuple[Any, Iterator[Any]]:
    """Return a node's label and its children."""
    if callable(getattr(node, "label", None)):  # NLTK's trees are lists of the children alone.
        node = [node.label(), *node]
    parts = iter(node if isinstance(node, list | tuple) else (node,))
    head = next(parts, _END)
    if head is _END or isinstance(head, list | tuple) or head.__hash__ is None:
        raise JKMError(
            f"`{name}` has a node that does not start with a label. Write each node as "
            "`(label, child, ...)`, with a string or a number for the label."
        )
    return head, parts


def _parse(name: str, text: str) -> Any:
    """Read bracket notation into nested lists."""
    path: list[list[Any]] = [[]]
    for token in re.findall(r"[()]|[^\s()]+", text):
        if token == "(":
            path[-1].append([])
            path.append(path[-1][-1])
        elif token != ")":
            path[-1].append(token)
        else:
            path.pop()
            if not path:
                break
    if len(path) != 1 or len(path[0]) != 1:
        raise JKMError(
            f'`{name}` is not one tree in balanced brackets. Write it as "(label child ...)".'
        )
    return path[0][0]
