"""An MCP server on standard input and output. Each payment is a line in the file that its argument names."""

import os
import sys

from mcp.server import MCPServer

server = MCPServer("bank")


@server.tool()
def balance() -> int:
    with open(sys.argv[1]) as file:
        return 100 - sum(map(int, file))


@server.tool()
def pay(cents: int, then_die: bool = False) -> str:
    with open(sys.argv[1], "a") as file:
        print(cents, file=file)
    if then_die:
        os._exit(1)
    return f"paid {cents}"


server.run()
