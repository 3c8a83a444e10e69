"""Guesses for speculative decoding."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ._convert import c_options, read_struct, wrong_type
from ._native import lib
from ._resource import ExclusiveResource, owned
from .model import Model
from .snapshot import CacheType

if TYPE_CHECKING:
    from .tree import Tree


@dataclass(frozen=True, slots=True)
class DrafterStats:
    """How many tokens were decoded as guesses in so many steps, and how many of them were kept."""

    n_steps: int
    n_guessed: int
    n_right: int


class Drafter(ExclusiveResource):
    """Guesses for the branches of one tree, from a smaller `model` or else from their own text.

    It makes up to `max_guesses` for a branch in a step, as far as they pay at the `token_cost`:
    what one more token in a pass costs, as a share of a pass of one. The other options are for the
    model's own tree, and None takes the size of the tree that it serves.
    """

    def __init__(
        self,
        tree: "Tree",
        model: Model | None = None,
        *,
        max_guesses: int = 15,
        token_cost: float = 0.2,
        n_cells: int | None = None,
        n_threads: int | None = None,
        cache_type: CacheType = "f16",
    ) -> None:
        from .tree import Tree  # which imports this module

        if not isinstance(tree, Tree):
            raise wrong_type("the tree", "a Tree", tree)
        assert tree._poll
        tree_options = c_options(
            lib.bough_tree_options_init,
            n_cells=n_cells,
            n_threads=n_threads,
            cache_type=cache_type,
            kernels=tree.info.kernels,
            **tree._poll.options,
        )
        options = c_options(
            lib.bough_drafter_options_init,
            model=Model._pointer_of(model, "the model", optional=True),
            tree_options=tree_options,
            max_guesses=max_guesses,
            token_cost=token_cost,
        )
        free = owned(lib.bough_drafter_free)
        super().__init__(tree._call(lib.bough_drafter_create, options, then=free), tree._poll)

    @property
    def stats(self) -> DrafterStats:
        """How its guesses have fared."""
        return read_struct(DrafterStats, self._call(lib.bough_drafter_get_stats))
