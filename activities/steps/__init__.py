"""One module for each kind of step. `activities.registry` lists them."""
