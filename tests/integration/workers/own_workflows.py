"""A Temporal user's own workflows, which run in the SDK's sandbox."""

from datetime import timedelta
from typing import Any

from temporalio import activity, workflow
from temporalio.exceptions import ApplicationError, ChildWorkflowError

from perdure import execute_pipeline

with workflow.unsafe.imports_passed_through():
    from pydantic import BaseModel, SecretStr, field_validator


class Order(BaseModel):
    item: str
    copies: int = 1


class Label(BaseModel):
    text: str


@activity.defn
async def reserve(order: Order) -> Order:
    return order.model_copy(update={"item": order.item.upper()})


@workflow.defn
class Fulfil:
    @workflow.run
    async def run(self, order: Order, pipeline: str, queue: str | None) -> dict[str, Any]:
        assert workflow.unsafe.in_sandbox()
        order = await workflow.execute_activity(reserve, order, start_to_close_timeout=timedelta(seconds=30))
        run_id = f"{workflow.info().workflow_id}-label"
        try:
            label = await execute_pipeline(pipeline, order, id=run_id, task_queue=queue, result_type=Label)
        except ChildWorkflowError as error:
            return {"error": str(error.cause)}
        except ApplicationError as error:
            return {"error": error.message}
        return {"length": len(label.text), "whole": label.text == order.item * order.copies}


class Charge(BaseModel):
    amount: int
    pin: SecretStr | None = None

    @field_validator("amount")
    @classmethod
    def in_cents(cls, amount):
        return amount * 100


@workflow.defn
class Bill:
    @workflow.run
    async def run(self, pin: str | None) -> str:
        charge, run_id = Charge(amount=5, pin=pin), f"{workflow.info().workflow_id}-charge"
        try:
            return str((await execute_pipeline("charge", charge, id=run_id, result_type=Charge)).amount)
        except ApplicationError as error:
            return error.message
