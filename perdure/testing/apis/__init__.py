"""The scripted model's side of each API. `dialect` says what each module here does."""
