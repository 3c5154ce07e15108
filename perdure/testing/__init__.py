"""Test pipelines on a real stack with a scripted model. The pytest fixtures are in `.fixtures`."""

from perdure.testing import reply
from perdure.testing.harness import Finished, Harness
from perdure.testing.model import Script, ScriptedModel
from perdure.testing.polling import eventually
from perdure.testing.request import ModelRequest

__all__ = ["Finished", "Harness", "ModelRequest", "Script", "ScriptedModel", "eventually", "reply"]
