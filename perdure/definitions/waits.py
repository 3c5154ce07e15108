"""Steps that pause a run: for a person's approval, for an event, or for a time."""

from collections.abc import Sequence
from typing import Any

from perdure.definitions.named import Named
from perdure.definitions.options import Duration, names, seconds, text
from perdure.definitions.planner import Place, Planner, union_contract
from perdure.definitions.policies import ApprovalPolicy, Escalate
from perdure.errors import DefinitionError
from perdure.messages.plan import Node
from perdure.values import Contract


class Approval(Named):
    """A step that waits for a person to approve the partitions in `over`.

    The person is shown `description`. A rejection or an expiry ends the run as `rejected`.

    - `roles`: who may decide.
    - `expires`: how long the request stays open.
    - `quorum`: how many different people must approve. One rejection is enough to reject.
    - `exclude_starter`: whoever started the run may not approve.
    - `editable`: the fields that an approver may change, such as `"order.cents"`, or `"cents"` if only one
      partition has it. An edit becomes the partition's new version, and the votes start again.
    - `remind`: how often approvers are reminded while the request is open.
    - `escalate`: an `Escalate`, which hands the request to more people after a time.
    - `amount`: the field that holds the sum at stake, which the console shows first.

    If the run waits again afterwards, Perdure checks before the next effect that what was approved has not
    changed. To approve the arguments of one call, put `approval=True` on the tool instead.
    """

    def __init__(
        self,
        name: str,
        *,
        over: Sequence[str] = ("input",),
        description: str = "",
        roles: Sequence[str] = (),
        expires: Duration | None = None,
        quorum: int = 1,
        exclude_starter: bool = False,
        editable: Sequence[str] = (),
        remind: Duration | None = None,
        escalate: Escalate | None = None,
        amount: str | None = None,
    ) -> None:
        super().__init__(name)
        self.over = names(over, f"{self.label}: over")
        self.description = text(description, f"{self.label}: description") or ""
        who = {"roles": roles, "quorum": quorum, "exclude_starter": exclude_starter}
        when = {"expires": expires, "remind": remind, "escalate": escalate}
        self.policy = ApprovalPolicy.of(who | when | {"editable": editable, "amount": amount}, self.label)

    def add_to_plan(self, planner: Planner, place: Place) -> Node:
        reads = {name: planner.read(self.label, name, Any, place) for name in self.over}
        self.policy.check_fields(planner.schemas(reads), self.label)
        return planner.add_step("approval", self, place, guarded=True, writes=False, reads=reads)


class Wait(Named):
    """A step that pauses the run for a time, or until an event arrives.

    With `timeout` alone it is a timer, and writes nothing. With `event`, a type, it waits for
    `run.send(name, value)` and writes the value. With both, it writes `None` if the time runs out first.
    """

    def __init__(self, name: str, *, timeout: Duration | None = None, event: Any = None) -> None:
        super().__init__(name)
        if timeout is None and event is None:
            raise DefinitionError(f"{self.label} needs timeout=, event=<type>, or both.")
        self.timeout = seconds(timeout, f"{self.label}: timeout")
        self.event = None if event is None else Contract(event, f"{self.label}: event")

    def add_to_plan(self, planner: Planner, place: Place) -> Node:
        node = planner.add_step("wait", self, place, writes=self.event is not None, seconds=self.timeout)
        if self.event is None:
            return node
        types = [self.event.type, None] if self.timeout else [self.event.type]
        return planner.write_result(node, union_contract(types, self.label), place)
