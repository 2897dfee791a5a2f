"""Feeds mutated files to the three readers, and on through planning and a run on OpenGL.

Each outcome must be a result or a clear error. For a longer campaign than the tests run:
python -m tests.fuzz.campaign READER FIRST_SEED COUNT
"""

import faulthandler
import random
import re
import resource
import struct
import sys
import traceback
import warnings
from collections import Counter

import glfuse
from glfuse.base.choices import FUSIONS
from glfuse.checking.check import check_model
from glfuse.checking.scope import BARE
from glfuse.engines.modes import make_plan
from glfuse.importers import examples, open_model
from glfuse.ir.graph import Graph
from glfuse.ir.options import PlanOptions
from glfuse.request import Request
from glfuse.selftest.cases import CASES
from tests.support.reported import FOLDER

SECONDS, BYTES = 60, 4 << 30  # for one file
MOST_ELEMENTS_RUN = 1 << 18
INTEGERS = (0, 1, 2, 3, 5, 8, 64, 255, 65536, 1 << 20, (1 << 31) - 1, -1, -2, -(1 << 31))
TOKEN = re.compile(r"\d+|[A-Za-z_][\w-]*|\s+|.")


def mutated_binary(content, rng):
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        # Small words are sizes, indices and options; changing those gets furthest.
        words = range(8, len(data) - 3, 4)
        small = [at for at in words if 0 <= struct.unpack_from("<i", data, at)[0] < 12]
        if rng.random() < 0.7 and small:
            struct.pack_into("<i", data, rng.choice(small), rng.choice(INTEGERS + tuple(range(9))))
        else:
            data[rng.randrange(8, len(data))] = rng.randrange(256)
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.02 else data)


def mutated_text(content, rng):
    tokens = TOKEN.findall(content.decode())
    for _ in range(rng.choice([1, 1, 2, 3])):
        at, kind = rng.randrange(len(tokens)), rng.random()
        numbers = [n for n, token in enumerate(tokens) if token.isdigit()]
        words = [n for n, token in enumerate(tokens) if token[:1].isalpha()]
        if kind < 0.4:
            tokens[rng.choice(numbers)] = str(rng.choice((*INTEGERS, *range(9), 10**30)))
        elif kind < 0.8:
            tokens[rng.choice(words)] = tokens[rng.choice(words)]
        else:
            tokens[at] = rng.choice(["", "", rng.choice(tokens), tokens[at] * 3000])
    return "".join(tokens).encode()


def seeds_of(reader):
    if reader == "tflite":
        reported = [path.read_bytes for path in sorted(FOLDER.glob("*.tflite"))]
        return reported + [lambda make=make: make().content for make in CASES.values()]
    found = sorted([*examples().values(), *FOLDER.parent.rglob(f"*.{reader}")])
    return [path.read_bytes for path in found if path.suffix == f".{reader}"]


def outcome_of(content, fusion):
    try:
        file = open_model(content)
        model = file.model()
        plan = make_plan(model, PlanOptions(fusion))
        graph = model if isinstance(model, Graph) else model.graph
        tensors = (*plan.inputs, *(t for node in graph for t in (*node.inputs, *node.outputs)))
        if sum(tensor.size for tensor in tensors) > MOST_ELEMENTS_RUN:
            return "planned"
        request = Request(fusion)
        check_model(request.named_engine("gl"), file, request.samples(file), scope=BARE)
    except glfuse.GlfuseError:
        return "refused"
    return "ran"


def main(reader, first, count):
    resource.setrlimit(resource.RLIMIT_DATA, (BYTES, BYTES))
    warnings.simplefilter("error")
    faulthandler.enable()
    seeds, tally = seeds_of(reader), Counter()
    for number in range(int(first), int(first) + int(count)):
        rng = random.Random(number)
        content = (mutated_binary if reader == "tflite" else mutated_text)(rng.choice(seeds)(), rng)
        print(number, end="\r", file=sys.stderr, flush=True)
        faulthandler.dump_traceback_later(SECONDS, exit=True)
        try:
            tally[outcome_of(content, rng.choice(FUSIONS))] += 1
        except Exception as error:
            tally["FAILED"] += 1
            place = traceback.extract_tb(error.__traceback__)
            frames = [frame for frame in place if "/glfuse/" in frame.filename] or place
            print(number, repr(error)[:160], frames[-1].filename, frames[-1].lineno, flush=True)
    print(dict(tally))
    return tally["FAILED"] > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
