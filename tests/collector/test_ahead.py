import threading

import pytest

from odolake_collector.ahead import ahead


def test_the_next_item_is_made_while_one_is_in_use_and_an_error_comes_in_its_turn():
    second_made = threading.Event()

    def items():
        yield None
        second_made.set()
        yield 2
        raise LookupError

    taken = ahead(items())
    assert next(taken) is None
    assert second_made.wait(30)
    assert next(taken) == 2
    with pytest.raises(LookupError):
        next(taken)
