"""What the proxy changes in the requests and responses that it passes on."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable

Headers = list[tuple[bytes, bytes]]

_HOP_BY_HOP = {
    b"connection",
    b"keep-alive",
    b"proxy-authenticate",
    b"proxy-authorization",
    b"proxy-connection",
    b"te",
    b"trailer",
    b"transfer-encoding",
    b"upgrade",
}
# Each of these could make a server act on another host, method or URL than the one checked and recorded.
_OVERRIDES = {
    b"host",
    b"forwarded",
    b"x-forwarded-host",
    b"x-http-method",
    b"x-http-method-override",
    b"x-method-override",
    b"x-original-url",
    b"x-rewrite-url",
}


def without(headers: Iterable[tuple[bytes, bytes]], names: set[bytes]) -> Headers:
    # Many servers read an underscore in a header's name as a hyphen.
    unwanted = {name.lower().replace(b"_", b"-") for name in names}
    return [(name, value) for name, value in headers if name.lower().replace(b"_", b"-") not in unwanted]


def passed_on(headers: Headers) -> Headers:
    """Return those of a request's headers that reach the server."""
    return without(headers, _HOP_BY_HOP | _OVERRIDES | {b"content-length", b"expect"})


def request_headers(headers: Headers, authority: str, body_bytes: int | None) -> Headers:
    kept = passed_on(headers)
    length = [] if body_bytes is None else [(b"Content-Length", b"%d" % body_bytes)]
    return [(b"Host", authority.encode()), *kept, *length]


def with_credential(headers: Headers, name: str, value: bytes) -> Headers:
    # An uncompressed reply can be searched for the credential.
    kept = without(headers, {name.encode(), b"accept-encoding"})
    return [*kept, (name.encode(), value), (b"Accept-Encoding", b"identity")]


def response_headers(headers: Headers, secret: bytes | None) -> Headers:
    chunked = any(name.lower() == b"transfer-encoding" for name, _ in headers)
    kept = without(headers, _HOP_BY_HOP | ({b"content-length"} if chunked else set()))
    return [(name, mask(value, secret)) for name, value in kept]


def is_compressed(headers: Headers) -> bool:
    encodings = {value.lower() for name, value in headers if name.lower() == b"content-encoding"}
    return bool(encodings - {b"identity"})


def mask(data: bytes, secret: bytes | None) -> bytes:
    """Hide a credential that a server echoed. The length stays, and so does Content-Length."""
    return data.replace(secret, b"*" * len(secret)) if secret else data


async def mask_stream(chunks: AsyncIterable[bytes], secret: bytes | None) -> AsyncIterator[bytes]:
    held = b""
    async for chunk in chunks:
        data = mask(held + chunk, secret)
        cut = _start_of_partial(data, secret) if secret else len(data)
        held = data[cut:]
        yield data[:cut]
    yield held


def _start_of_partial(data: bytes, secret: bytes) -> int:
    """Return where `data` ends with the beginning of the secret, which the next chunk might complete."""
    starts = range(max(0, len(data) - len(secret) + 1), len(data))
    return next((start for start in starts if secret.startswith(data[start:])), len(data))
