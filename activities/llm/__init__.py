"""An agent's model calls: building the prompt, sending it, and handling the reply."""
