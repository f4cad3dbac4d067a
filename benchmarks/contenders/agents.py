"""The agents' task, on the mock model: each looks up some records, one a turn, and answers."""

import json

TURNS = 20


async def look_up(number: int) -> str:
    """Returns a record.

    Args:
        number: The record's number.
    """
    return record(number)


def record(number):
    return f"Record {number}: ".ljust(1000, "x")


def tasks(count, turns=TURNS):
    """The answer to each is the word that it starts with."""
    steps = json.dumps([["look_up", {"number": number}] for number in range(turns)])
    return [f'p{i} [[say "p{i}"]] [[steps {steps}]]' for i in range(count)]
