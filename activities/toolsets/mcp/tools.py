"""An MCP server's tools as ordinary `Tool`s, with the same intents, approvals and recovery."""

import base64
import time
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import mcp_types
from cachetools import LRUCache
from mcp import MCPError
from mcp.client.oauth import AuthorizationRequiredError

from perdure.activities.calls.json_arguments import schema_contract
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.extensions import Extension
from perdure.activities.core.stops import StepBlocked, code_does_not_fit
from perdure.activities.tenants import secrets
from perdure.activities.toolsets.mcp.sessions import Server, Unreachable, cause_of
from perdure.definitions import Call, Tool
from perdure.definitions.mcp import Mcp
from perdure.errors import Forbidden, InvalidInput, ToolError, Unavailable
from perdure.logs import logger
from perdure.messages.plan import Effect
from perdure.store import Database
from perdure.values.json_schemas import portable

KEY_META = "perdure/idempotency-key"
_LISTING_SECONDS = 60


@dataclass
class _Listing:
    """A server's tools as one tenant last saw them."""

    server: Server
    tools: list[Tool] = field(default_factory=list)
    good_until: float = 0


_listings: WeakKeyDictionary[Database, LRUCache[tuple[str, Mcp], _Listing]] = WeakKeyDictionary()


@dataclass(frozen=True)
class McpTools(Extension):
    declared: Mcp

    async def discover(self, ctx: ActivityContext) -> list[Tool]:
        return await _listed(ctx, self.declared)


async def _listed(ctx: ActivityContext, declared: Mcp) -> list[Tool]:
    """The server's tools, from the cache while that is fresh. Blocks the run if they can't be had."""
    runtime, key = ctx.runtime, (ctx.tenant, declared)
    known = _listings.setdefault(runtime.database, LRUCache(1024))
    listing = known.get(key) or known.setdefault(key, _Listing(Server(runtime, ctx.tenant, declared)))
    if time.monotonic() < listing.good_until:
        return listing.tools
    try:
        async with listing.server.connected() as (_, listed):
            listing.tools = _tools(listing, listed)
    except Forbidden as error:
        raise StepBlocked(str(error)) from None
    except Unreachable as error:
        # The agent goes on with the cached tools, and hears of the outage if it calls one.
        if not listing.tools:
            raise StepBlocked(f"{error} The worker's log says more. The run will try again.") from None
        logger.warning("%s The tools that it last listed are used.", error)
    listing.good_until = time.monotonic() + _LISTING_SECONDS
    return listing.tools


def _tools(listing: _Listing, listed: list[mcp_types.Tool]) -> list[Tool]:
    declared = listing.server.declared
    # A misspelt name must not leave a tool without the approval that was meant for it.
    if missing := declared.named - {each.name for each in listed}:
        raise code_does_not_fit(f"{declared.label} has no tool {min(missing)!r}, which the app names.")
    tools: dict[str, Tool] = {}
    for each in listed:
        if declared.only is None or each.name in declared.only:
            tool = _tool(listing, each)
            if tools.setdefault(tool.name, tool) is not tool:
                raise code_does_not_fit(
                    f"{declared.label} has two tools that would be {tool.name}. Give one a name."
                )
    return list(tools.values())


def _tool(listing: _Listing, listed: mcp_types.Tool) -> Tool:
    async def target(perdure_call: Call, **arguments: Any) -> Any:
        return await _call(listing, listed.name, arguments, perdure_call, tool.effect)

    tool = listing.server.declared.tool(listed.name, target)
    tool.description = listed.description or ""
    schema = portable(listed.input_schema)
    # They are checked in the worker, so that nobody is asked to approve a call that can't work.
    tool.arguments = schema_contract(schema, tool.label)
    # Some model servers refuse an object that lists no properties.
    parameters = {"type": "object", "properties": {}} | schema
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    tool.schema = {"type": "function", "function": function}
    return tool


async def _call(listing: _Listing, name: str, arguments: dict[str, Any], call: Call, effect: Effect) -> Any:
    """Call a tool on its server. Raises `ToolError` only where the call is known to have had no effect."""
    server = listing.server
    try:
        async with server.connected() as (client, listed):
            if name not in {each.name for each in listed}:
                listing.good_until = 0
                raise ToolError(f"{server.declared.label} no longer has this tool.")
            tokens = await server.tokens()
            meta: Any = {KEY_META: call.key}
            try:
                result = await client.call_tool(name, arguments, meta=meta)
            except Exception as error:
                raise _failure(server, cause_of(error), tokens, effect) from None
    except Forbidden as error:
        listing.good_until = 0
        logger.info("The tenant has no credentials that %s accepts.", server.declared.label)
        if effect == "idempotent" and call.attempt > 1:
            raise
        raise ToolError(f"Not run. {error}") from None
    except (Unreachable, Unavailable) as error:
        # Other effect classes are tried again, and an earlier attempt at such a call may have got through.
        if effect == "once":
            raise ToolError(f"Not run. {error}") from None
        raise
    value = secrets.redact(_value(result), tokens)
    if not result.is_error and (saved := await _saved_files(result, name, call)):
        return {"text": value, "files": saved}
    if result.is_error and effect in ("pure", "read"):
        raise ToolError(str(value))
    # MCP does not say whether a tool that failed had done anything first, so the call stands as made.
    return f"Error: {value}" if result.is_error else value


def _failure(server: Server, error: BaseException, tokens: dict[str, str], effect: Effect) -> Exception:
    """The exception to raise for a call that was sent and failed."""
    if isinstance(error, AuthorizationRequiredError):
        return server.refusal()
    said = secrets.redact(f"{type(error).__name__}: {error}", tokens)
    refused = isinstance(error, MCPError) and error.code in (
        mcp_types.INVALID_PARAMS,
        mcp_types.METHOD_NOT_FOUND,
    )
    # A tool can answer with any code after it has acted, so no code says that an effect did not happen.
    return ToolError(said) if refused and effect in ("pure", "read") else ConnectionError(said)


def _value(result: mcp_types.CallToolResult) -> Any:
    """A result as text, which is what a server means for a model to read, or else its structured content."""
    text = "\n".join(map(_text, result.content or ()))
    return text if text.strip() or result.structured_content is None else result.structured_content


def _shown_content(block: mcp_types.ContentBlock) -> str | None:
    """The base64 of an image or a PDF, which a model can be shown."""
    if isinstance(block, mcp_types.ImageContent):
        return block.data
    resource = block.resource if isinstance(block, mcp_types.EmbeddedResource) else None
    if isinstance(resource, mcp_types.BlobResourceContents) and (resource.mime_type or "").startswith(
        ("image/", "application/pdf")
    ):
        return resource.blob
    return None


async def _saved_files(result: mcp_types.CallToolResult, tool: str, call: Call) -> list[dict[str, Any]]:
    """Store a result's images and PDFs with the run. One that can't be stored is named with the reason."""
    saved = []
    for number, content in enumerate(filter(None, map(_shown_content, result.content or ())), 1):
        try:
            saved.append((await call.save(f"{tool}-{number}", base64.b64decode(content))).model_dump())
        except (ValueError, InvalidInput) as error:
            logger.info("A file in the result of %s can't be stored.", tool)
            saved.append({"error": str(error)})
    return saved


def _text(block: mcp_types.ContentBlock) -> str:
    if isinstance(block, mcp_types.TextContent):
        return block.text
    if _shown_content(block):
        return "[An image or a PDF: see the files.]"
    if isinstance(block, mcp_types.ResourceLink):
        return f"[Resource {block.name}: {block.uri}]"
    if isinstance(block, mcp_types.EmbeddedResource):
        if isinstance(block.resource, mcp_types.TextResourceContents):
            return block.resource.text
        return f"[The binary resource {block.resource.uri} was left out.]"
    return f"[An {block.type} of type {block.mime_type} was left out.]"
