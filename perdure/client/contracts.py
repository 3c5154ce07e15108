"""Renders a pipeline's description as a JSON Schema and as a Mermaid diagram."""

from typing import Any
from urllib.parse import quote

from perdure.messages.plan import Node, Plan

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_SHAPES = {"agent": ('(["', '"])'), "check": ('{"', '"}'), "approval": ('{{"', '"}}'), "wait": ('[/"', '"/]')}


def json_schema(described: dict[str, Any]) -> dict[str, Any]:
    """Return one schema for a run's state, with a property for each partition."""
    plan = Plan.model_validate(described["plan"])
    properties = {}
    for name, partition in described["partitions"].items():
        readers = [node.name for node in plan.steps.values() if name in node.reads.values()]
        about = {"version": partition["version"], "owner": plan.partitions[name].owner, "readers": readers}
        # With its own id, a schema keeps its references, even where two models share a name.
        identity = f"urn:perdure:{quote(plan.pipeline)}:{quote(name)}:{partition['version']}"
        properties[name] = {"$id": identity, **partition["schema"], "x-perdure": about}
    return {
        "$schema": _DIALECT,
        "title": plan.pipeline,
        "description": described["description"],
        "type": "object",
        "properties": properties,
        "required": ["input"],
        "x-perdure": {"version": described["version"], "policy": described["policy"], "output": plan.output},
    }


def mermaid(described: dict[str, Any]) -> str:
    """Draw the pipeline. Solid arrows give the order of the steps, and dotted ones what each reads."""
    return _Diagram(described).text()


def _type_name(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return str(schema["$ref"].rpartition("/")[2])
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(map(_type_name, options))
    if schema.get("type") == "array" and "items" in schema:
        return f"list of {_type_name(schema['items'])}"
    return str(schema.get("title") or schema.get("type") or "any")


def _escaped(text: str) -> str:
    return "".join(each if each.isalnum() or each in " _-.,:" else f"#{ord(each)};" for each in text)


class _Diagram:
    def __init__(self, described: dict[str, Any]) -> None:
        self._plan = Plan.model_validate(described["plan"])
        self._partitions = described["partitions"]
        # Boxes get numbered ids, because a step may be called `end`, which Mermaid reserves.
        self._ids = {name: f"s{number}" for number, name in enumerate(["input", *self._plan.steps])}
        self._boxes: list[str] = []
        self._arrows: list[str] = []

    def text(self) -> str:
        self._boxes.append(f'    s0[("input{self._contract("input")}")]')
        self._draw(self._plan.root, ["s0"], 1)
        for node in self._plan.steps.values():
            for name in node.reads.values():
                owner = self._plan.partitions[name].owner
                # Every agent reads the input, and what the steps around it give it.
                if owner not in node.within and (name != "input" or node.kind not in ("agent", "command")):
                    self._arrows.append(f"{self._ids[owner]} -.->|{self._type(name)}| {self._ids[node.name]}")
        return "\n".join(["flowchart TD", *self._boxes, *(f"    {arrow}" for arrow in self._arrows)])

    def _type(self, partition: str) -> str:
        described = self._partitions[partition]
        version = f" v{described['version']}" if described["version"] > 1 else ""
        return f'"{_escaped(_type_name(described["schema"]))}{version}"'

    def _contract(self, name: str) -> str:
        return ": " + self._type(name).strip('"') if name in self._partitions else ""

    def _draw(self, node: Node, before: list[str], depth: int) -> list[str]:
        """Draw a step that follows `before`. Returns what the next step follows."""
        if node.kind == "sequence":
            for child in node.children:
                before = self._draw(child, before, depth)
            return before
        if node.kind == "parallel":
            ends = [end for child in node.children for end in self._draw(child, before, depth)]
            return list(dict.fromkeys(ends))
        own, indent = self._ids[node.name], "    " * depth
        self._arrows += [f"{source} --> {own}" for source in before]
        label = f"{node.kind} {_escaped(node.name)}{self._contract(node.name)}"
        if not node.children:
            opening, closing = _SHAPES.get(node.kind, ('["', '"]'))
            self._boxes.append(f"{indent}{own}{opening}{label}{closing}")
            return [own]
        self._boxes.append(f'{indent}subgraph {own} ["{label}"]')
        leads: list[str] = []
        for number, child in enumerate(node.children):
            if node.kind == "choose":
                leads = [f"{own}c{number}"]
                self._boxes.append(f'{indent}    {leads[0]}>"case {_escaped(child.name)}"]')
            ends = self._draw(child, leads, depth + 1)
            if node.kind == "team" and number == 0:
                leads = ends
        self._boxes.append(f"{indent}end")
        return [own]
