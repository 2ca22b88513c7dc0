"""Nested tuples, lists and dicts, taken apart into their leaves and put together again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

# A leaf is None. Anything else is a type, a dict's keys, and the children's structures. In place of
# a type, a Composite has the function that puts it together.
Structure: TypeAlias = "tuple[Any, tuple[Any, ...], tuple[Structure, ...]] | None"


class Composite:
    """One result that is made of several nodes."""

    def _split(self) -> tuple[Callable[[list[Any]], Any], Sequence[Any]]:
        """A function that makes the result from the nodes or from their arrays, and the nodes."""
        raise NotImplementedError


def flatten(
    tree: Any, is_leaf: Callable[[object], bool] | None = None
) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves, is_leaf)


def flatten_results(tree: Any) -> tuple[list[Any], Structure]:
    """As `flatten`, but it takes each Composite apart too."""
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves, None, splits=True)


def _collect(
    tree: Any, leaves: list[Any], is_leaf: Callable[[object], bool] | None, splits: bool = False
) -> Structure:
    if tree is None:
        return type(None), (), ()
    if splits and isinstance(tree, Composite):
        join, parts = tree._split()
        leaves.extend(parts)
        return join, (), (None,) * len(parts)
    if not isinstance(tree, dict | tuple | list) or (is_leaf is not None and is_leaf(tree)):
        leaves.append(tree)
        return None
    if isinstance(tree, dict):
        children = (_collect(each, leaves, is_leaf, splits) for each in tree.values())
        return dict, tuple(tree), tuple(children)
    return type(tree), (), tuple(_collect(each, leaves, is_leaf, splits) for each in tree)


def leaves_like(tree: Any, structure: Structure, what: str) -> list[Any]:
    """The leaves of `tree` in the order of `structure`. Lists and tuples count as the same."""
    if structure is None:
        if tree is None or isinstance(tree, dict | tuple | list):
            raise TypeError(f"{what} has a {type(tree).__name__} where there must be one value")
        return [tree]
    kind, keys, children = structure
    if kind is dict:
        if not isinstance(tree, dict) or tree.keys() != set(keys):
            raise TypeError(f"{what} must have a dict with the keys {list(keys)}")
        tree = [tree[key] for key in keys]
    elif kind is type(None) and tree is None:
        return []
    elif not isinstance(tree, tuple | list) or len(tree) != len(children):
        raise TypeError(f"{what} must have a {kind.__name__} of {len(children)} values")
    pairs = zip(tree, children, strict=True)
    return [leaf for child, like in pairs for leaf in leaves_like(child, like, what)]


def unflatten(structure: Structure, leaves: Sequence[Any]) -> Any:
    return leaves[0] if structure is None else _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    parts = [_build(child, leaves) for child in children]
    if kind is dict:
        return dict(zip(keys, parts, strict=True))
    if kind is type(None):
        return None
    return kind(*parts) if hasattr(kind, "_fields") else kind(parts)
