"""Philox4x32-10, Threefry2x32, and the state that they count from."""

import numpy as np

from glfuse.base.errors import InputError
from glfuse.ir import xla
from glfuse.ir.layout import Array, Shape
from glfuse.reference.registry import Operands, compute

_WORD = 0xFFFFFFFF


def _philox(x: list[Array], key: int) -> list[Array]:
    """Like `_threefry`, it holds 32-bit words in 64 bits."""
    for step in range(10):
        k0, k1 = (key + step * 0x9E3779B9) & _WORD, ((key >> 32) + step * 0xBB67AE85) & _WORD
        p, q = x[0] * 0xD2511F53, x[2] * 0xCD9E8D57
        x = [q >> 32 ^ x[1] ^ k0, q & _WORD, p >> 32 ^ x[3] ^ k1, p & _WORD]
    return x


def _threefry(x: list[Array], key: int) -> list[Array]:
    keys = [key & _WORD, key >> 32, (key ^ key >> 32 ^ 0x1BD11BDA) & _WORD]
    a, b = (x[0] + keys[0]) & _WORD, (x[1] + keys[1]) & _WORD
    for group in range(1, 6):
        for distance in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            a = (a + b) & _WORD
            b = (b << distance | b >> 32 - distance) & _WORD ^ a
        a, b = (a + keys[group % 3]) & _WORD, (b + keys[(group + 1) % 3] + group) & _WORD
    return [a, b]


@compute.register
def _blocks(op: xla.RandomBlocks, operands: Operands, shape: Shape) -> Array:
    low, *high, key = operands[0]
    counted = np.arange(shape[0], dtype=np.uint64) + low
    counter = [counted, *(((counted < low) & op.carries).astype(np.uint64) + word for word in high)]
    words = [half for word in counter for half in (word & _WORD, word >> 32)]
    return np.stack((_philox if op.algorithm == "philox" else _threefry)(words, int(key)), -1)


@compute.register
def _read_and_skip(op: xla.RngReadAndSkip, operands: Operands, shape: Shape) -> list[Array]:
    state, algorithm, delta = (x.astype(np.uint64).ravel().tolist() for x in operands)
    name = xla.ALGORITHM_IDS.get(algorithm[0]) if len(algorithm) == 1 else None
    if name is None or len(state) != xla.COUNTER_WORDS[name] + 1 or shape != (3,):
        raise InputError(f"RngReadAndSkip has no algorithm {algorithm} with this state")
    *words, key = state
    counter = sum(word << 64 * i for i, word in enumerate(words)) + delta[0] * 256 % 2**64
    moved = [(counter >> 64 * i) % 2**64 for i in range(len(words))]
    return [np.array([*state, 0][:3], np.uint64), np.array([*moved, key], np.uint64)]
