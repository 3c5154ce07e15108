# Temporal's dynamic configuration. Perdure works without either setting.

# A worker takes a run's next call with no trip through the task queue.
system.enableActivityEagerExecution:
  - value: true
# Tenants take turns on a task queue.
matching.enableFairness:
  - value: true
