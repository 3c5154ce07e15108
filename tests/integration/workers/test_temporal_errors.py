"""Temporal's errors are told apart by their status and details, whatever their text says."""

import pytest
from temporalio.client import Client
from temporalio.service import RPCError

from perdure.client.temporal import reaching
from perdure.errors import SetupError


@pytest.mark.parametrize("workflow", ["absent", "rename-the-namespace"])
async def test_a_missing_workflow_is_left_to_the_caller(stack, workflow):
    temporal = await Client.connect(stack.temporal.address)
    with pytest.raises(RPCError):
        async with reaching(temporal):
            await temporal.get_workflow_handle(workflow).describe()


async def test_a_missing_namespace_is_a_fault_of_the_set_up(stack):
    temporal = await Client.connect(stack.temporal.address, namespace="absent")
    handle = temporal.get_workflow_handle("any")
    for call in (
        handle.describe,
        lambda: handle.signal("any"),
        lambda: temporal.start_workflow("any", id="any", task_queue="any"),
        temporal.count_workflows,
    ):
        with pytest.raises(SetupError, match="refuses the call"):
            async with reaching(temporal):
                await call()
