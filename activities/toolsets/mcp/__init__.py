"""Tools from MCP servers, through the official SDK. It is imported only by apps that use one."""
