"""A reverse proxy that ends TLS, as one would in front of `perdure serve`."""

import asyncio
import contextlib
import ssl
import subprocess
from urllib.parse import urlsplit


class Proxy:
    """People reach it at `url`. It passes their requests to `backend`, which is set once there is one."""

    url = backend = ""

    async def serve(self, reader, writer):
        backend = urlsplit(self.backend)
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
            first, *headers = (await reader.readuntil(b"\r\n\r\n")).strip().split(b"\r\n")
            # As nginx does by default, it names the backend as the host, and sends one request a connection.
            kept = [each for each in headers if not each.lower().startswith((b"host:", b"connection:"))]
            answers, requests = await asyncio.open_connection(backend.hostname, backend.port)
            with contextlib.closing(requests):
                added = [f"Host: {backend.netloc}".encode(), b"Connection: close"]
                requests.write(b"\r\n".join([first, *kept, *added, b"", b""]))
                both = [asyncio.create_task(_copy(*ends)) for ends in ((reader, requests), (answers, writer))]
                await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
                for task in both:
                    task.cancel()


async def _copy(reader, writer):
    with contextlib.suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()


@contextlib.asynccontextmanager
async def https_proxy(folder):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"
    await asyncio.to_thread(subprocess.run, command.split(), cwd=folder, check=True, capture_output=True)
    context, proxy = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Proxy()
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    with contextlib.closing(await asyncio.start_server(proxy.serve, "127.0.0.1", 0, ssl=context)) as server:
        proxy.url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield proxy
