"""A program in a VM, as a step."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from perdure.definitions.agents import add_sandbox
from perdure.definitions.models import Model
from perdure.definitions.named import Named
from perdure.definitions.options import Duration, by_text, names, of_type, seconds
from perdure.definitions.planner import Place, Planner
from perdure.definitions.sandboxes import Sandbox
from perdure.errors import DefinitionError
from perdure.messages.plan import Node
from perdure.values import Contract

_DAY = 86_400.0
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Command(Named):
    """A step that runs a program in a VM. It fails if the program's exit code is not 0.

    The VM is checkpointed while the program runs, so the program goes on after its host dies.

    - `run`: a shell command, or a list of a program and its arguments. It starts in /workspace.
    - `sandbox`: the VM. By default, `Sandbox()`.
    - `reads`: the partitions that it is given, beside the input, as `/inputs/NAME.json`. Text is also in
      `/inputs/NAME.txt`.
    - `writes`: the type of its result, which the program writes as JSON to the file `$PERDURE_RESULT`, or
      else prints. Without it, the step's value is the program's output.
    - `model`: the model that the program may call, with no key. By default, `PERDURE_MODEL`. With `False`,
      it may call none.
    - `env`: more environment variables. They are stored with the run, so pass secrets by `Allow(secret=)`.
    - `timeout`: how long it may run, not counting time parked. By default, a day, or the sandbox's timeout
      if that is set.
    - `checkpoint_every`: how much of its work the loss of a host may cost. By default, a minute.
    """

    def __init__(
        self,
        name: str,
        run: str | Sequence[str],
        *,
        sandbox: Sandbox | None = None,
        reads: Sequence[str] = (),
        writes: Any = str,
        model: Model | str | Literal[False] | None = None,
        env: Mapping[str, str] | None = None,
        timeout: Duration | None = None,
        checkpoint_every: Duration = 60,
    ) -> None:
        super().__init__(name)
        if isinstance(run, list | tuple) and all(isinstance(each, str) for each in run):
            run = shlex.join(run)
        if not isinstance(run, str) or not run.strip():
            raise DefinitionError(f"{self.label}: run takes a shell command, or a list of text.")
        self.run = run
        self.sandbox = of_type(sandbox, Sandbox | None, f"{self.label}: sandbox", "a Sandbox") or Sandbox()
        self.reads = names(reads, f"{self.label}: reads")
        self.writes = Contract(writes, f"{self.label}: writes")
        # It has one at most. Agents have a list too.
        self.models: list[Model] = []
        if model is not False:
            of_type(model, Model | str | None, f"{self.label}: model", "a model's name, a Model, or False")
            self.models = [model if isinstance(model, Model) else Model(model)]
            if self.models[0].api == "bedrock":
                raise DefinitionError(f"{self.label}: a program can't reach Bedrock's API through the proxy.")
        self.env: dict[str, str] = by_text(env, str, f"{self.label}: env", "text")
        if bad := [each for each in self.env if not _VARIABLE.fullmatch(each)]:
            raise DefinitionError(f"{self.label}: env has {bad[0]!r}, which is no variable's name.")
        if "\0" in run + "".join(self.env.values()):
            raise DefinitionError(f"{self.label}: no command or variable can hold a NUL character.")
        usual = self.sandbox.timeout == Sandbox().timeout
        given = timeout if timeout is not None or usual else self.sandbox.timeout
        self.timeout = seconds(given, f"{self.label}: timeout") or _DAY
        self.checkpoint_every = seconds(checkpoint_every, f"{self.label}: checkpoint_every") or 60.0

    def add_to_plan(self, planner: Planner, place: Place) -> Node:
        node = planner.add_step("command", self, place, guarded=True)
        listed = {name: planner.read(self.label, name, Any, place, optional=True) for name in self.reads}
        node.reads = {"input": "input"} | place.given | listed
        node.sandbox = add_sandbox(self.name, self.label, self.sandbox, planner)
        return planner.write_result(node, self.writes, place)
