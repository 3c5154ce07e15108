"""One module for each workload. Each takes the contenders and its sizes, and gives their figures."""
