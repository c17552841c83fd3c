"""Machine code for a run's whole loop, generated from the traced step, for a processor or a GPU.

Nothing here knows about TD learning. In the order of the work:

    trace, decompositions   the step, as a graph of simple tensor operations
    planning, lowering      the graph as a list of `loops`, by the handlers in `operators`
    passes                  order, fusion and memory, for every machine
    cpu, gpu                each `machine`'s way through the loops, written with `emitter` and `values`
    llvm, cache             LLVM's text to code, kept on disk
    program, transfers      that code with its memory, and the way to and from a device
"""
