"""A variable that a loop turns into a float is one on every pass, and for all that follows from it."""

from support import run_spec

TOTAL = 'buffers.total = { dtype = "float32", shape = 1, fill = 0, output = true }\n'


def test_one_loop_hands_a_float_to_the_next(tmp_path):
    tasks = """tasks = [
        { let = { x = 1, y = 1 } },
        { for = "i in range(2)", body = [{ compute = "total = total + x" }, { let = { x = "x / 4" } }] },
        { for = "i in range(2)", body = [{ compute = "total = total + y" }, { let = { y = "x" } }] },
    ]"""
    assert run_spec(tmp_path, TOTAL + tasks)["total"] == [1 + 1 / 4 + 1 + 1 / 16]


def test_an_outer_loop_widens_what_an_inner_one_widened_less(tmp_path):
    tasks = """tasks = [
        { let = { x = false } },
        { for = "i in range(2)", body = [
            { for = "j in range(2)", body = [{ compute = "total = total + float32(x)" }, { let = { x = 2 } }] },
            { let = { x = 0.5 } },
        ] },
    ]"""
    assert run_spec(tmp_path, TOTAL + tasks)["total"] == [0 + 2 + 0.5 + 2]
