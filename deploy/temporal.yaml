# Temporal's dynamic configuration. Perdure works without these settings.

# A worker takes a run's next call with no trip through the task queue.
system.enableActivityEagerExecution:
  - value: true
# Tenants take turns on a task queue.
matching.enableFairness:
  - value: true
# At the default of 20, a workflow gets at most one task in 50 ms, however idle the server is.
history.transferProcessorMaxPollRPS:
  - value: 200
# A history can be deleted only this long after it closed, and an erasure waits for that.
history.transferProcessorUpdateAckInterval:
  - value: 1s
# A workflow task that is lost again and again would have up to 10 minutes added to its timeout.
history.workflowTaskRetryMaxInterval:
  - value: 1s
