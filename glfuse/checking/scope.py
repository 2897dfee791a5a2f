"""How far a check goes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scope:
    """What a check does besides judging its engine."""

    asks_litert: bool = False
    explains: bool = True  # else what is wrong gets only a `mismatch`, with no place
    advises: bool = False  # on the precision that would cure it
    searches_fp32: bool = False  # for the operators that fp16 does not suffice for
    tries_fp16: bool = False
    runs_apart: bool = False  # the unfused model may run in a second process meanwhile
    is_optional: bool = False  # the engine need not take the model
    most_elements: int = 128 << 20  # in all the tensors of a model that is always looked into


BARE = Scope()
FULL = Scope(asks_litert=True, advises=True, searches_fp32=True, runs_apart=True)
