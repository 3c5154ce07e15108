"""Agents that decide among themselves who works next."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from perdure.definitions.agents import Agent
from perdure.definitions.named import Named
from perdure.definitions.options import at_least, names, of_type
from perdure.definitions.planner import Place, Planner, union_contract
from perdure.errors import DefinitionError
from perdure.messages.plan import Node
from perdure.values import Contract


class _Group(Named):
    def _agents(self, agents: Sequence[Agent], option: str) -> dict[str, Agent]:
        if (
            not isinstance(agents, Sequence)
            or not agents
            or not all(isinstance(agent, Agent) for agent in agents)
        ):
            raise DefinitionError(f"{self.label}: {option} must be one or more Agents.")
        if len({agent.name for agent in agents}) < len(agents):
            raise DefinitionError(f"{self.label} has two {option} of one name. Rename one.")
        return {agent.name: agent for agent in agents}


class Team(_Group):
    """A step in which a lead agent plans tasks while it runs, and delegates them to worker agents.

    The lead is told the first line of each worker's instructions, and gets the tools `delegate` and
    `open_result`. Up to `concurrency` tasks run at once, and the lead may delegate `max_tasks` in all. A
    worker that fails is reported to the lead, and does not fail the run. The team writes the lead's answer.
    """

    def __init__(
        self, name: str, *, lead: Agent, workers: Sequence[Agent], concurrency: int = 8, max_tasks: int = 100
    ) -> None:
        super().__init__(name)
        self._agents([lead], "lead")
        self.lead = lead
        self.workers = self._agents(workers, "workers")
        self.concurrency = at_least(concurrency, 1, f"{self.label}: concurrency")
        self.max_tasks = at_least(max_tasks, 1, f"{self.label}: max_tasks")
        held = lead.sandbox and lead.sandbox.name
        if held and any(worker.sandbox and worker.sandbox.name == held for worker in workers):
            raise DefinitionError(
                f"{self.label}: the lead holds the sandbox {held!r} while it waits for its workers, "
                "so they can't share it. Give the lead another."
            )

    def add_to_plan(self, planner: Planner, place: Place) -> Node:
        node = planner.add_step("team", self, place, concurrency=self.concurrency, limit=self.max_tasks)
        tasks = f"{self.name}.plan"
        planner.add_partition(tasks, self.name, Contract(list[dict[str, Any]], self.label), place)
        inner = planner.place_for_items(self, place, "task", "task", Contract(str, self.label))
        workers = [worker.add_to_plan(planner, inner.branch()) for worker in self.workers.values()]
        self.lead.check_reserved(("delegate", "open_result"), self.label, planner)
        lead = self.lead.add_to_plan(planner, place)
        # The lead reads its list of tasks as a partition, so that no rebuild of its context can lose it.
        lead.reads.setdefault("plan", tasks)
        node.children = [lead, *workers]
        planner.check_width(node, self.label)
        planner.mark_internal(self.workers, self.name)
        return planner.write_result(node, self.lead.writes, place)


class Note(BaseModel):
    """What the next agent needs to know."""

    note: str


def handoff_tool(target: str) -> str:
    """Return the name of the tool with which an agent hands control to the agent `target`."""
    # Model servers allow a tool's name 64 characters.
    return f"handoff_to_{target}"[:64]


class Swarm(_Group):
    """A step in which agents hand control to each other, until one of them answers.

    The first of `agents` starts, and the swarm writes the answer. `edges` maps an agent's name to those that
    it may hand off to. Give a list of names for handoffs that carry a note, or a dict from names to the
    pydantic model that a handoff must fill in. After `max_handoffs`, the agent is told to answer.
    """

    def __init__(
        self,
        name: str,
        *,
        agents: Sequence[Agent],
        edges: Mapping[str, Sequence[str] | Mapping[str, Any]],
        max_handoffs: int = 10,
    ) -> None:
        super().__init__(name)
        self.agents = self._agents(agents, "agents")
        self.max_handoffs = at_least(max_handoffs, 1, f"{self.label}: max_handoffs")
        self.edges: dict[str, dict[str, Contract]] = {}
        for source, targets in of_type(edges, Mapping, f"{self.label}: edges", "a dict").items():
            listed = names(targets, f"{self.label}: the edges of {source!r}")
            typed = targets if isinstance(targets, Mapping) else dict.fromkeys(listed, Note)
            for agent in (source, *typed):
                if agent not in self.agents:
                    raise DefinitionError(
                        f"{self.label} has an edge at {agent!r}, but its agents are {', '.join(self.agents)}."
                    )
            self.edges[source] = {target: Contract(kind, self.label) for target, kind in typed.items()}
            if any(contract.schema.get("type") != "object" for contract in self.edges[source].values()):
                raise DefinitionError(f"{self.label}: a handoff from {source!r} must be a pydantic model.")
        self._check_reachable()

    def add_to_plan(self, planner: Planner, place: Place) -> Node:
        node = planner.add_step("swarm", self, place, limit=self.max_handoffs)
        handoffs = f"{self.name}.handoffs"
        planner.add_partition(handoffs, self.name, Contract(list[dict[str, Any]], self.label), place)
        inner = place.inside(self.name, given=place.given | {"handoffs": handoffs})
        node.children = [agent.add_to_plan(planner, inner.branch()) for agent in self.agents.values()]
        for name, targets in self.edges.items():
            self.agents[name].check_reserved(map(handoff_tool, targets), self.label, planner)
        planner.mark_internal(self.agents, self.name)
        result = union_contract([agent.writes.type for agent in self.agents.values()], self.label)
        return planner.write_result(node, result, place)

    def _check_reachable(self) -> None:
        reached = [next(iter(self.agents))]
        for name in reached:
            reached += [target for target in self.edges.get(name, ()) if target not in reached]
        if unreached := self.agents.keys() - reached:
            raise DefinitionError(
                f"{self.label}: no edges lead from {reached[0]!r}, who starts, to {min(unreached)!r}. "
                "Add one."
            )
