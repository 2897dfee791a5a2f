"""Reads LiteRT's log, which alone tells what ran on the GPU and whether that went wrong."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_ADAPTER = re.compile(r"Selected adapter: (.*?), arch=")
_NO_ADAPTER = re.compile(r"Failed to initialize WebGPU environment")
_SPLIT = re.compile(
    r"not supported by GPU delegate:\n(?P<reasons>.*?)"
    r"^(?P<gpu>No|\d+) operations will run on the GPU, and (?:all|the remaining) (?P<cpu>\d+)",
    re.DOTALL | re.MULTILINE,
)
_REASON = re.compile(r"^(?:CUSTOM )?(\w+): (.*)", re.MULTILINE)
_TENSOR_NAME = re.compile(r'(?<=Tensor dimensions must be less than \d\.).*|(?<=^Tensor) ".*"')
_ERROR = re.compile(
    r"^(?:ERROR:(?: \[.*?\])?|[EF]0000 .*?\]|WARNING:(?= Attempting to use a delegate)) "
    r"(?!Following operations are not supported)(.+)",
    re.MULTILINE,
)
_FATAL = re.compile(r"^F0000 .*?\] (.+)", re.MULTILINE)
# All that its handlers of a WebGPU device's errors, and of its loss, can print.
_DEVICE_ERRORS = (
    *("Validation error", "Out of memory", "Internal error", "Unknown error"),
    *("Callback cancelled", "Failed creation", "Unknown reason"),
)
_GPU_ERROR = re.compile(rf"\] ((?:{'|'.join(_DEVICE_ERRORS)}): .*)")
_DELEGATED = re.compile(r"Initializing WebGPU-based API from ")


class Split(NamedTuple):
    on_gpu: int
    on_cpu: int
    reasons: list[tuple[str, str]]  # an operator's name and the reason; each pair is logged once


def adapter_in(log: str) -> str | None:
    found = _ADAPTER.search(log)
    return found[1] if found else None


def shows_software_adapter(log: str) -> bool:
    return "adapterType=CPU" in log


def lacks_adapter(log: str) -> bool:
    return bool(_NO_ADAPTER.search(log))


def shows_gpu_kernels(log: str) -> bool:
    """LiteRT falls back to the CPU without a word, so only this line shows that it did not."""
    return bool(_DELEGATED.search(log))


def splits_in(log: str) -> list[Split]:
    """One for each subgraph that it does not take whole."""
    return [
        Split(
            on_gpu=0 if found["gpu"] == "No" else int(found["gpu"]),
            on_cpu=int(found["cpu"]),
            reasons=list(dict.fromkeys(_reasons_in(found["reasons"]))),
        )
        for found in _SPLIT.finditer(log)
    ]


def _reasons_in(lines: str) -> Iterator[tuple[str, str]]:
    """Without a tensor's name, which would keep operators with the same reason apart."""
    for name, why in _REASON.findall(lines):
        yield name, _TENSOR_NAME.sub("", why).strip().rstrip(".")


def first_error_in(log: str) -> str | None:
    """Or the one that it died of, since it goes on after many others."""
    found = _FATAL.search(log) or _ERROR.search(log)
    return found[1].strip().rstrip(".") if found else None


def gpu_error_in(log: str) -> str | None:
    """WebGPU skips work that it finds invalid. LiteRT then raises nothing, and returns zeros."""
    found = _GPU_ERROR.search(log)
    return found[1].strip().rstrip(".") if found else None
