"""Where a job runs: cores, memory, processes and clusters."""
