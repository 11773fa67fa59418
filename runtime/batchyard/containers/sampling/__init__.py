"""Samples a profiled step. A shepherd imports this only when it gets one.

The shepherd samples the tasks, since only their reaper sees every one to its end. A recorder, its child, runs
as the user: it appends those rows to the journal, and samples the node's counters and GPUs. When the step has
ended, another child turns the journal into the node-step file.
"""
