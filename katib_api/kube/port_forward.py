"""Relay one TCP connection over the API server's port-forwarding WebSocket."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

import aiohttp

PORT_FORWARD_PROTOCOL = "v4.channel.k8s.io"

# Each message starts with its channel, and each channel's first message with the port's number.
_DATA_CHANNEL = b"\x00"
_PORT_BYTES = 2


@asynccontextmanager
async def relay_to(tunnel: aiohttp.ClientWebSocketResponse) -> AsyncIterator[str]:
    """Yield a loopback address, and relay the first connection to it through the tunnel."""
    relays: list[asyncio.Task[None]] = []

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if relays:
            writer.close()
        else:
            relays.extend(
                map(asyncio.create_task, (_send(reader, tunnel), _receive(tunnel, writer)))
            )

    with closing(await asyncio.start_server(accept, "127.0.0.1", 0)) as server:
        try:
            yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            for relay in relays:
                relay.cancel()
            await asyncio.gather(*relays, return_exceptions=True)


async def _send(reader: asyncio.StreamReader, tunnel: aiohttp.ClientWebSocketResponse) -> None:
    while chunk := await reader.read(1 << 16):
        await tunnel.send_bytes(_DATA_CHANNEL + chunk)


async def _receive(tunnel: aiohttp.ClientWebSocketResponse, writer: asyncio.StreamWriter) -> None:
    skip = _PORT_BYTES
    with closing(writer), suppress(ConnectionError):
        async for message in tunnel:
            if message.type is aiohttp.WSMsgType.BINARY and message.data[:1] == _DATA_CHANNEL:
                writer.write(message.data[1 + skip :])
                skip = 0
                await writer.drain()
