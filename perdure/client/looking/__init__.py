"""Looking into a run's VMs: shells, ports, copies and diffs, each on a clone that a VM worker runs."""
