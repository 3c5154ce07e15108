"""Makes types such as users declare, each with a value, and says where two values differ."""

import collections
import dataclasses
import enum
import itertools
import math
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
from hypothesis import strategies as st
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    RootModel,
    Secret,
    SecretBytes,
    SecretStr,
    WrapSerializer,
    WrapValidator,
    computed_field,
    field_serializer,
    model_serializer,
    model_validator,
)
from typing_extensions import TypedDict

# Every secret holds this, so that it can be searched for.
SECRET = "hush-7f3a"
# The name of the only field whose value no type could store.
UNSTORABLE = "odd_one"


@dataclasses.dataclass
class Case:
    kind: Any
    value: Any
    hashable: bool = False
    storable: bool = True

    def __repr__(self):
        return f"Case({self.kind}, {self.value!r})"


class Colour(enum.Enum):
    RED = "red"
    BLUE = 2


class Money:
    """Only its serializer and its validator know it."""

    def __init__(self, cents):
        self.cents = cents


MONEY = Annotated[
    Money,
    PlainValidator(
        lambda given: given if isinstance(given, Money) else Money(given), json_schema_input_type=int
    ),
    PlainSerializer(lambda money: money.cents, return_type=int),
]
_ZONES = st.sampled_from([None, UTC, timezone(timedelta(hours=5, minutes=30)), ZoneInfo("Europe/Paris")])
_TEXT = st.text(max_size=4) | st.sampled_from(["$", "Infinity", "2026-01-01", "1", "\x00"])
_MOMENTS = st.datetimes(datetime(1970, 1, 2), datetime(2100, 1, 1), timezones=_ZONES)
_KEYS = {
    int: st.integers(),
    str: _TEXT,
    bool: st.booleans(),
    bytes: st.binary(max_size=4),
    Decimal: st.decimals(allow_nan=False, allow_infinity=False),
    UUID: st.uuids(),
    date: st.dates(),
    Colour: st.sampled_from(Colour),
    Literal["a", 1]: st.sampled_from(["a", 1]),
}
_UNTYPED = st.recursive(
    st.one_of(st.none(), st.floats(), _MOMENTS, *(_KEYS[kind] for kind in (int, str, bytes, Decimal, UUID))),
    lambda inner: st.one_of(
        st.lists(inner, max_size=2),
        st.tuples(inner),
        st.frozensets(_KEYS[int] | _TEXT, max_size=3),
        st.dictionaries(_TEXT | st.integers(0, 2), inner, max_size=2),
    ),
    max_leaves=4,
)
_OTHERS = {
    float: st.floats() | st.sampled_from([math.inf, -math.inf, math.nan, -0.0]),
    datetime: _MOMENTS,
    time: st.times(timezones=st.sampled_from([None, UTC])),
    timedelta: st.timedeltas(),
    Fraction: st.fractions(),
    complex: st.complex_numbers(allow_nan=False, allow_infinity=False),
    Path: st.sampled_from([Path("/a/b"), Path("é.txt")]),
    IPv4Address: st.ip_addresses(v=4),
    HttpUrl: st.just(HttpUrl("https://example.test/a?b=1")),
    SecretStr: _TEXT.map(lambda text: SecretStr(SECRET + text)),
    SecretBytes: st.just(SecretBytes(SECRET.encode())),
    Secret[str]: st.just(Secret(SECRET)),
    Any: _UNTYPED,
    dict[str, Any]: st.dictionaries(_TEXT, _UNTYPED, max_size=2),
}


def _cases(table, hashable=False):
    return st.one_of(values.map(lambda v, k=kind: Case(k, v, hashable)) for kind, values in table.items())


def _times_100(number):
    return number * 100


# None of these gives the same value when it is run twice, or read back through its serializer.
_RULES = [
    AfterValidator(_times_100),
    BeforeValidator(_times_100),
    PlainValidator(_times_100, json_schema_input_type=int),
    WrapValidator(lambda number, validate: validate(number) * 100),
    PlainSerializer(lambda number: number // 10),
    PlainSerializer(lambda number: f"{number} cents", when_used="json"),
    WrapSerializer(lambda number, write: [write(number)]),
]
_RULED = st.builds(
    lambda rules, number: Case(Annotated[int, *rules], number),
    st.lists(st.sampled_from(_RULES), min_size=1, max_size=2),
    st.integers(-99, 99),
)
_OPAQUE = st.integers(0, 9).map(lambda cents: Case(MONEY, Money(cents)))
_numbers = itertools.count()


def _like(case, kind, value, hashable=False):
    return Case(kind, value, hashable and case.hashable, case.storable)


@st.composite
def _container(draw, inner):
    case, other = draw(inner), draw(_cases(_KEYS, hashable=True))
    shapes = [
        _like(case, list[case.kind], [case.value] * draw(st.integers(1, 2))),
        _like(case, tuple[case.kind, other.kind], (case.value, other.value), hashable=True),
        _like(case, dict[other.kind, case.kind], {other.value: case.value}),
        _like(case, collections.deque[case.kind], collections.deque([case.value])),
        _like(case, case.kind | None, case.value, hashable=True),
        _like(case, other.kind | case.kind, case.value),
        Case(set[other.kind], draw(st.sets(_KEYS[other.kind], max_size=4))),
    ]
    if case.hashable:
        shapes.append(_like(case, frozenset[case.kind], frozenset([case.value]), hashable=True))
    return draw(st.sampled_from(shapes))


_FIELDS = [
    lambda name: (Field(), name),
    lambda name: (Field(alias=name.upper()), name.upper()),
    lambda name: (Field(validation_alias=f"in_{name}"), f"in_{name}"),
    lambda name: (Field(validation_alias=AliasChoices(f"a_{name}", f"b_{name}")), f"b_{name}"),
    lambda name: (Field(serialization_alias=f"out_{name}"), name),
    lambda name: (Field(exclude=True), name),
]


def _add_to_tally(self):
    self.tally += 1
    return self


_EXTRAS = [
    {},
    {"model_config": ConfigDict(extra="forbid", strict=True)},
    {"model_config": ConfigDict(use_enum_values=True, ser_json_bytes="base64", ser_json_timedelta="float")},
    {"add": model_validator(mode="after")(_add_to_tally)},
    {"model_post_init": lambda self, context: _add_to_tally(self) and None},
    {"double": computed_field(property(lambda self: self.tally * 2), return_type=int)},
    {"hide": field_serializer("tally")(lambda self, tally: None)},
    {"flatten": model_serializer(mode="plain")(lambda self: f"tally {self.tally}")},
    {"_serial": PrivateAttr(default_factory=_numbers.__next__)},
]


@st.composite
def _model(draw, inner):
    cases = draw(st.lists(inner | _RULED, min_size=1, max_size=3))
    hints, given = {"tally": int}, {}
    body = {"tally": Field(default_factory=_numbers.__next__), **draw(st.sampled_from(_EXTRAS))}
    for index, case in enumerate(cases):
        name = f"field{index}"
        hints[name] = case.kind
        body[name], key = draw(st.sampled_from(_FIELDS))(name)
        given[key] = case.value
    if is_odd := draw(st.integers(0, 11)) == 7:
        hints[UNSTORABLE], given[UNSTORABLE] = Any, object()

    def define():
        namespace = body | {"__annotations__": hints, "__module__": __name__}
        return type(f"Model{next(_numbers)}", (BaseModel,), namespace)

    kind = define()
    # Beside a twin with the same fields, only the class tells which was meant.
    declared = define() | kind if draw(st.booleans()) else kind
    return Case(declared, kind(**given), storable=not is_odd and all(case.storable for case in cases))


@st.composite
def _other_record(draw, inner):
    case, name = draw(inner), f"Record{next(_numbers)}"
    form = draw(st.sampled_from(["dataclass", "pydantic dataclass", "tuple", "dict", "root", "opaque"]))
    if form == "tuple":
        kind = NamedTuple(name, [("only", case.kind)])  # noqa: UP014
        return _like(case, kind, kind(case.value))
    if form == "dict":
        return _like(case, TypedDict(name, {"only": case.kind}), {"only": case.value})
    if form == "root":
        return _like(case, RootModel[case.kind], RootModel[case.kind](case.value))
    if form == "opaque":
        money = draw(_OPAQUE)
        kind = pydantic.create_model(name, price=(money.kind, ...))
        return Case(kind, kind(price=money.value))
    fields = [("only", case.kind), ("tally", int, dataclasses.field(default=1))]
    kind = dataclasses.make_dataclass(name, fields, namespace={"__post_init__": _add_to_tally})
    kind = pydantic.dataclasses.dataclass(kind) if form == "pydantic dataclass" else kind
    return _like(case, kind, kind(case.value))


_LEAVES = _cases(_KEYS, hashable=True) | _cases(_OTHERS)


def _nested(inner):
    return st.one_of(_model(inner), _container(inner), _other_record(inner), _model(inner))


CASES = st.one_of(
    _nested(_LEAVES), _nested(_nested(_LEAVES) | _LEAVES), _nested(_nested(_nested(_LEAVES))), _LEAVES
)


def described(value):
    """A value as text, which is the same only if nothing that a program could see differs."""
    name = type(value).__name__
    if isinstance(value, BaseModel):
        private = getattr(value, "__pydantic_private__", None) or {}
        parts = [described(vars(value)), described(private), *sorted(value.model_fields_set)]
    elif dataclasses.is_dataclass(value) or isinstance(value, Money):
        parts = [described(vars(value))]
    elif hasattr(value, "get_secret_value"):
        name, parts = name.partition("[")[0], [described(value.get_secret_value())]
    elif isinstance(value, dict):
        parts = [f"{described(key)}: {described(each)}" for key, each in value.items()]
    elif isinstance(value, set | frozenset):
        parts = sorted(map(described, value))
    elif isinstance(value, list | tuple | collections.deque):
        parts = list(map(described, value))
    elif isinstance(value, datetime | time):
        parts = [value.isoformat(), str(value.fold), str(getattr(value.tzinfo, "key", None))]
    else:
        parts = [repr(value)]
    return f"{name}({', '.join(parts)})"
