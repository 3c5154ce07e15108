"""Lists what users may depend on, for `tests/unit/test_public_surface.py`.

Each entry says what a thing `has` (parameters, options or fields), which of those go by `position`, and which
it `needs`. docs/architecture.md says what is public.
"""

import dataclasses
import inspect
import json
import typing
from pathlib import Path

import typer
from pydantic import BaseModel
from temporalio import workflow

import perdure
import perdure.client
import perdure.testing
from perdure.messages.residents import Happened, Said
from perdure.messages.signals import Decision, Event, Verdict
from perdure.testing import fixtures
from perdure.workers import cli
from perdure.workers.api.app import create_app
from perdure.workers.api.settings import ServerSettings
from perdure.workers.devstack import Process
from perdure.workers.vm import VmSettings
from perdure.workflows.pipeline import AnyPipeline
from perdure.workflows.resident import ResidentWorkflow

FOLDER = Path(__file__).with_name("surface")
# Perdure makes these, so their constructors are not public. Their methods are.
HANDED_OUT = {"Client", "RunHandle", "ResidentHandle", "MemoryHandle", "Evidence"}
HANDED_OUT |= {"Harness", "Finished", "ModelRequest"}
# Users make these and call their methods. Of any other class, they only do the first.
MADE_AND_USED = {"Call", "ScriptedModel", "Reply"}
# Set by the client for its own use.
PRIVATE_FIELDS = {"nonce", "proof"}


async def record(label):
    FOLDER.mkdir(exist_ok=True)
    lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in sorted(surface().items())]
    (FOLDER / f"{label}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def surface():
    return dict([*python(), *commands(typer.main.get_command(cli.app)), *routes(), *signals(), *variables()])


def broken(released, current):
    """How code that works with the surface `released` could fail with `current`."""
    faults = []
    for name, old in released.items():
        if name not in current:
            faults.append(f"{name} is gone")
            continue
        new = current[name]
        faults += [f"{name} lacks {each}" for each in old.get("has", ()) if each not in new.get("has", ())]
        faults += [
            f"{name} needs {each}" for each in new.get("needs", ()) if each not in old.get("needs", ())
        ]
        order = old.get("position", [])
        if new.get("position", [])[: len(order)] != order:
            faults.append(f"{name} takes its arguments in another order")
        if old.get("async") != new.get("async"):
            faults.append(f"{name} has changed between sync and async")
    return faults


def entry(**parts):
    return {name: value for name, value in parts.items() if value}


def python():
    for module in (perdure, perdure.client, perdure.testing, perdure.testing.reply):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if module is perdure.client and name in perdure.__all__ and value is getattr(perdure, name):
                yield path, {}
            elif inspect.isclass(value):
                yield from of_class(path, value)
            else:
                yield path, signature(value) if inspect.isfunction(value) else {}
    for name in ("stack", "model", "harness", "client"):
        if hasattr(fixtures, name):
            yield f"fixture {name}", {}
    yield from (each for each in members("process", Process) if each[0] != "process.last_words")


def of_class(path, kind):
    if issubclass(kind, perdure.PerdureError):
        yield path, entry(has=[f"code={kind.code}"])
    elif issubclass(kind, BaseModel):
        yield from fields(path, kind)
    else:
        yield path, {} if kind.__name__ in HANDED_OUT else signature(kind)
        if kind.__name__ in HANDED_OUT | MADE_AND_USED:
            yield from members(path, kind)
            if dataclasses.is_dataclass(kind):
                yield from fields(f"{path} fields", kind)


def members(path, kind):
    for name, value in inspect.getmembers(kind):
        if not name.startswith("_") and (inspect.isfunction(value) or isinstance(value, property)):
            yield f"{path}.{name}", {} if isinstance(value, property) else signature(value)


def signature(target):
    given = [
        p for p in inspect.signature(target).parameters.values() if p.name != "self" and p.name[0] != "_"
    ]
    named = [p for p in given if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    has = [p.name for p in named]
    for p in given:
        if p.kind is p.VAR_POSITIONAL:
            has.append("*")
        elif p.kind is p.VAR_KEYWORD:
            unpacked = typing.get_args(p.annotation)
            has += unpacked[0].__annotations__ if unpacked else ["**"]
    return entry(
        has=has,
        position=[p.name for p in named if p.kind is not p.KEYWORD_ONLY],
        needs=[p.name for p in named if p.default is p.empty],
        **{"async": inspect.iscoroutinefunction(target) or inspect.isasyncgenfunction(target)},
    )


def is_record(kind):
    return inspect.isclass(kind) and (issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind))


def records_in(annotation):
    if is_record(annotation):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from records_in(argument)


def fields(path, kind):
    """A record's fields, and those of the records inside it that are not exported themselves."""
    if issubclass(kind, BaseModel):
        types = {name: field.annotation for name, field in kind.model_fields.items()}
    else:
        types = {field.name: field.type for field in dataclasses.fields(kind) if field.name[0] != "_"}
    yield path, entry(has=list(types))
    for name, annotation in types.items():
        for inner in records_in(annotation):
            if getattr(perdure.client, inner.__name__, None) is not inner:
                yield from fields(f"{path}.{name}", inner)


def commands(command, path="perdure"):
    options = [p for p in command.params if p.param_type_name == "option"]
    # An argument's name is only for the help, so it is known by its place.
    arguments = dict(enumerate((p for p in command.params if p not in options), 1))
    has = [flag for p in options if not p.hidden for flag in (*p.opts, *p.secondary_opts)]
    needs = [p.opts[0] for p in options if p.required]
    has += [f"argument {place}" for place in arguments]
    needs += [f"argument {place}" for place, p in arguments.items() if p.required]
    yield f"$ {path}", entry(has=has, needs=needs)
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, f"{path} {name}")


def routes():
    described = create_app(None).openapi()

    def objects(schema):
        if "$ref" in schema:
            yield described["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        for inner in [*schema.get("anyOf", ()), *filter(None, [schema.get("items")])]:
            yield from objects(inner)

    def bodies(message):
        return [
            each for form in message.get("content", {}).values() for each in objects(form.get("schema", {}))
        ]

    for path, methods in described["paths"].items():
        for method, route in methods.items():
            query = [each for each in route.get("parameters", ()) if each["in"] == "query"]
            has = [f"?{each['name']}" for each in query]
            needs = [f"?{each['name']}" for each in query if each["required"]]
            for body in bodies(route.get("requestBody", {})):
                has += body["properties"]
                needs += body.get("required", ())
            yield f"{method.upper()} {path}", entry(has=has, needs=needs)
            for status, answer in route["responses"].items():
                if status.startswith("2"):
                    gives = [name for body in bodies(answer) for name in body["properties"]]
                    yield f"{method.upper()} {path} -> {status}", entry(has=gives)


def signals():
    def body(model, *without):
        public = {
            name: f for name, f in model.model_fields.items() if name not in {*PRIVATE_FIELDS, *without}
        }
        return entry(has=list(public), needs=[name for name, field in public.items() if field.is_required()])

    for verdict in typing.get_args(Verdict):
        refused = () if verdict == "resolve" else ("happened", "retry")
        yield f"run signal {verdict}", body(Decision, "decision", *refused)
    yield "run signal event", body(Event)
    yield "resident signal message", body(Said)
    yield "resident signal event", body(Happened)
    for name, kind in {"run": AnyPipeline, "resident": ResidentWorkflow}.items():
        # The SDK has no public way to list a workflow's handlers.
        handlers = workflow._Definition.must_from_class(kind)
        yield from ((f"{name} query {query}", {}) for query in handlers.queries)
        yield from ((f"{name} update {update}", body(Decision)) for update in handlers.updates)


def variables():
    names = [
        field.validation_alias or f"{settings.model_config['env_prefix']}{name}".upper()
        for settings in (perdure.Settings, ServerSettings, VmSettings)
        for name, field in settings.model_fields.items()
    ]
    yield "environment", entry(has=sorted(set(names)))
