"""The CPU route: machine code for a run's whole loop, generated from the traced step through LLVM.

Each run goes through thousands of steps with its weights in cache, with no call back into Python.
Nothing here knows about TD learning.

    trace      the step, as a flat list of tensor operations
    planning   which results are stored, and which are fused into their readers
    lowering   one traced function as loops, by the handlers in `operators`
    program    the loop over runs and steps, compiled and called
    engine     a batch of runs on that program
"""
