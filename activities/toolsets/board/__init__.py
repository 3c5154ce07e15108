"""The board that agents share: its tools, and how it is changed."""
