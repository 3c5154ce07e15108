"""The step that runs branches at the same time."""

from typing import Any

from perdure.definitions.planner import Place, Planner, last_written
from perdure.messages.plan import Node


class Parallel:
    """A step that runs its branches at the same time, and ends when all of them have.

    A branch is a step or a list of steps. It can't read what another branch writes, but the steps after
    the `Parallel` can read what any of them wrote.
    """

    def __init__(self, *branches: Any) -> None:
        self.branches = branches

    def add_to_plan(self, planner: Planner, place: Place) -> Node:
        if not self.branches:
            raise planner.error("Parallel() needs branches.")
        places = [place.branch(deferred=None if place.deferred is None else []) for _ in self.branches]
        children = [planner.sequence(steps, own) for steps, own in zip(self.branches, places, strict=True)]
        for own in places:
            place.join(own)
        for own in places:
            for read in own.deferred or ():
                # In a loop, a read of another branch would get this pass's value or the previous pass's,
                # depending on which branch was faster.
                if read.name in place.visible and read.name not in own.visible:
                    raise planner.unreadable(read.reader, read.name, own)
                assert place.deferred is not None
                place.deferred.append(read)
        node = Node(kind="parallel", children=children, gives=last_written(children))
        planner.check_width(node, "Parallel")
        return node
