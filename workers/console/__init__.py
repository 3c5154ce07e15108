"""The console: pages rendered on the server."""

ROUTERS = []


def error_page(request, status, message):
    from starlette.responses import PlainTextResponse

    return PlainTextResponse(message, status)
