"""Records the real delegate's answers to the models of tests/support/quirks.py.

Run it as `python -m benchmarks.record_quirks REAL_DELEGATE`.
"""

import argparse
import json
from pathlib import Path

from benchmarks.differential import run_command
from glfuse.base.files import replacing
from tests.support.quirks import QUIRKS, RECORD


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", type=Path, help="runs a model on the real delegate")
    command = parser.parse_args().command.resolve()
    lines = []
    for name, quirk in QUIRKS.items():
        answer = run_command(command, quirk.case(), quirk.options)
        outputs = [[float(str(value)) for value in x.ravel()] for x in answer.outputs]
        entry = None if answer.error else {"dispatches": answer.dispatches, "outputs": outputs}
        lines.append(f"{json.dumps(name)}: {json.dumps(entry)}")
    with replacing(RECORD) as file:
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


if __name__ == "__main__":
    main()
