"""Tools that Perdure gives to agents: notes, recall, teams, boards and MCP servers."""
