"""The search attributes by which Temporal's UI and CLI can filter runs. Runs work without them."""

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from perdure.client.temporal import reaching
from perdure.errors import SetupError
from perdure.logs import logger
from perdure.messages.activities import STATUS_ATTRIBUTE, TENANT_ATTRIBUTE

NAMES = (STATUS_ATTRIBUTE, TENANT_ATTRIBUTE)
HOW_TO_ADD = (
    f"Runs work without them. To filter runs in Temporal, add {' and '.join(NAMES)} to the namespace, with "
    "the type Keyword: run `perdure migrate` when Temporal allows it, or use Temporal Cloud's UI or `tcld`."
)
_KEYWORD = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD


async def are_usable(temporal: Client) -> bool:
    """Say whether a query can use the attributes. Unlike listing them, this needs no operator's rights."""
    try:
        await temporal.count_workflows(" AND ".join(f"{name} = 'none'" for name in NAMES))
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
            if mistyped := [name for name in NAMES if known.get(name, _KEYWORD) != _KEYWORD]:
                raise SetupError(
                    f"The namespace has {' and '.join(mistyped)} with a type other than Keyword."
                )
            missing = {name: _KEYWORD for name in NAMES if name not in known}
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
