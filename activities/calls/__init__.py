"""Tool calls and their effects: clearing, attempting, recovering and undoing them. Start at `tool`."""
