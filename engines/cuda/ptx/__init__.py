"""Executes PTX on the CPU, a warp at a time. It knows nothing of the language that the PTX is from.

`parser` reads a module, `lowering` turns a kernel into simple steps, `flow` orders them so that
lanes reconverge, and `assembler` lays them out as records. Each record points to a handler: machine
code for one form of instruction on 32 lanes, defined in `instructions` and compiled by `jit`.
`execution` runs a launch through `scheduler`, and `observer` can watch its memory accesses.
"""
