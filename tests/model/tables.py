"""Writes the product's state machines as Promela, by calling them with every argument."""

from enum import Enum
from itertools import product
from types import SimpleNamespace
from typing import get_args

from perdure.protocol import calls, debts
from perdure.protocol.calls import Contradiction, Event, Refusal, State, Status
from perdure.protocol.debts import Debt, DebtEvent, Duty, Footing
from perdure.store.ledger import kinds
from perdure.store.ledger.history import CallHistory

# What a table gives for an event that it refuses. No enum has this many members.
REFUSAL = 255
_BIT = (False, True)
# A call's attempts, or its reports of success. The model checks that it stays within this.
_COUNT = range(6)


def _symbol(result):
    match result:
        case Refusal():
            return "REFUSAL"
        case Contradiction():
            return _symbol(result.state)
        case Enum():
            return f"{type(result).__name__}_{result.name}"
        case bool():
            return str(int(result))
        case _:
            return f"Status_{result.upper()}"


def _constants(prefix, names):
    return [f"#define {prefix}_{name.upper()} {number}" for number, name in enumerate(names)]


def _table(name, function, *domains):
    """An array of the function's results, and a macro of the same name that looks one up."""
    cells = [_symbol(function(*arguments)) for arguments in product(*domains)]
    parameters = [f"a{number}" for number in range(len(domains))]
    index = "0"
    for parameter, domain in zip(parameters, domains, strict=True):
        index = f"({index}) * {len(domain)} + ({parameter})"
    return [
        f"hidden byte {name}_table[{len(cells)}] = {{ {', '.join(cells)} }};",
        f"#define {name}({', '.join(parameters)}) {name}_table[{index}]",
    ]


def _success_event(keyed, state, replaced, doubled, successes, unrefuted):
    """Which event a report of success is, given what the call's history has counted."""
    intent = SimpleNamespace(facts=kinds.Intent(tool="pay", effect="idempotent" if keyed else "once"))
    history = CallHistory(intent, state, _unrefuted=unrefuted, _successes=successes, _doubled=doubled)
    return history._success(replaced)


def promela():
    lines = [f"#define REFUSAL {REFUSAL}", f"#define MOST_ATTEMPTS {_COUNT[-1]}"]
    lines += _constants("Status", get_args(Status))
    for enum in (State, Event, Debt, DebtEvent, Duty, Footing):
        lines += _constants(enum.__name__, enum.__members__)
    lines += _table("step", calls.step, State, Event)
    lines += _table("contradicts", lambda *pair: isinstance(calls.step(*pair), Contradiction), State, Event)
    lines += _table("status_of", lambda state: state.status, State)
    lines += _table("success_event", _success_event, _BIT, State, _BIT, _BIT, _COUNT, _COUNT)
    lines += _table("debt_step", debts.debt_step, Debt, DebtEvent)
    lines += _table("duty", debts.duty, Debt, State, State)
    lines += _table("may_be_asked_for", debts.may_be_asked_for, Debt, State)
    lines += _table("footing", debts.footing, Debt, State)
    return "\n".join(lines) + "\n"
