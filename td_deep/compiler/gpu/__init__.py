"""A GPU: one thread block per run, with its state on chip and the loop over steps inside the kernel.

This has run under an emulator (tests/compiler/emulator.py), and not on a GPU.
"""
