"""One module for each API by which models are reached. `interface` says what such a module does."""
