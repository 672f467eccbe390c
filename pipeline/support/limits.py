"""How much a spec may ask for. Each limit stands far above real use; docs/limits.md lists them."""

SPEC_BYTES = 32 << 20
TASKS = 250_000  # after every `use` is expanded
LOOP_DEPTH = 12
USE_DEPTH = 16
EXPRESSION_CHARACTERS = 100_000
EXPRESSION_DEPTH = 150
INTEGER_BITS = 1024
LIST_ITEMS = 1_000_000
EXPRESSION_WORK = 10_000_000  # list items and characters that all of a spec's expressions make or go through
EXPRESSION_PARTS = 10_000  # of one value that waits for the run, with the params that it names written out
BATCH_ITEMS = 10_000_000
TILED_TASKS = 20_000  # with the passes of loops written out
ERRORS = 200
FORMAT_WIDTH = 1000
DIMENSIONS = 16
BUFFER_BYTES = 1 << 60
STEP_ELEMENTS = 2**31 - 2**20  # the library's kernels index with int, and the last work-group may reach past the end
