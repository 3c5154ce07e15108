"""The search attributes by which Temporal's UI and CLI can filter runs. Runs work without them."""

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from perdure.client.temporal import reaching
from perdure.errors import SetupError
from perdure.logs import logger
from perdure.messages.activities import LABELS_ATTRIBUTE, STATUS_ATTRIBUTE, TENANT_ATTRIBUTE

_KEYWORD, _KEYWORD_LIST = (
    IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD,
    IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD_LIST,
)
TYPES = {STATUS_ATTRIBUTE: _KEYWORD, TENANT_ATTRIBUTE: _KEYWORD, LABELS_ATTRIBUTE: _KEYWORD_LIST}
_WANTED = f"{STATUS_ATTRIBUTE} and {TENANT_ATTRIBUTE} as Keyword, and {LABELS_ATTRIBUTE} as KeywordList"
HOW_TO_ADD = (
    f"Runs work without them. To filter runs in Temporal, add {_WANTED} to the namespace: "
    "run `perdure migrate` when Temporal allows it, or use Temporal Cloud's UI or `tcld`."
)


async def are_usable(temporal: Client, *names: str) -> bool:
    """Say whether a query can use these attributes, or all. That needs no operator's rights."""
    try:
        await temporal.count_workflows(" AND ".join(f"{name} = 'none'" for name in names or TYPES))
    except RPCError as error:
        logger.debug("A query by Perdure's search attributes failed with %s.", error.status.name)
        return False
    return True


async def add_missing(temporal: Client) -> list[str]:
    """Add the attributes that the namespace lacks, and return their names.

    Raises `Unavailable` if Temporal does not answer, and `SetupError` if it refuses.
    """
    operator, namespace = temporal.operator_service, temporal.namespace
    async with reaching(temporal):
        try:
            listed = await operator.list_search_attributes(ListSearchAttributesRequest(namespace=namespace))
            known = listed.custom_attributes
            if mistyped := [name for name, kind in TYPES.items() if known.get(name, kind) != kind]:
                raise SetupError(f"The namespace has {' and '.join(mistyped)} with another type.")
            missing = {name: kind for name, kind in TYPES.items() if name not in known}
            if missing:
                request = AddSearchAttributesRequest(namespace=namespace, search_attributes=missing)
                await operator.add_search_attributes(request)
        except RPCError as error:
            if error.status == RPCStatusCode.ALREADY_EXISTS:
                # Another process added them in between.
                return []
            if error.status in (RPCStatusCode.UNIMPLEMENTED, RPCStatusCode.NOT_FOUND):
                raise SetupError(f"Temporal refuses the call: {error.message}") from None
            raise
    return list(missing)
