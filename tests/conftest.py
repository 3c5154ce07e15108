pytest_plugins = ["perdure.testing.fixtures"]
