"""What a check found, as plain data."""

import math
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from glfuse.base.choices import GL_ENGINE
from glfuse.checking.blockers import Blocker, blockers_of
from glfuse.checking.finding import Finding as Finding
from glfuse.engines.partition import Partition

# "differs" is beyond the tolerance for a reason that is only a warning.
Status = Literal["ok", "wrong", "differs", "inconclusive", "not run"]


@dataclass(frozen=True)
class OutputErrors:
    """Each error is a share of a value's scale, and NaN if not run."""

    name: str
    tolerance: float
    fused: float  # against the reference
    unfused: float | None  # None where there is no unfused run, or it is itself the reference
    fused_against_unfused: float
    status: Status = "ok"
    reason: str | None = None  # for any status but "ok" and "wrong"

    @property
    def fails(self) -> bool:
        return self.status == "wrong"

    def not_run(self, reason: str) -> "OutputErrors":
        unknown = replace(self, fused=math.nan, fused_against_unfused=math.nan)
        return replace(unknown, status="not run", reason=reason)


@dataclass(frozen=True)
class TensorErrors:
    """One tensor that the fused program stores."""

    name: str
    operator: int
    dispatch: int
    error: float  # as the program runs
    own_error: float  # when its dispatch is given the right inputs
    largest: float  # magnitude of the expected values
    fp16_headroom: float  # the factor by which it could grow before it overflows a half float


@dataclass(frozen=True)
class KeepFp32:
    operators: tuple[int, ...]
    is_minimal: bool  # false if the search ran out of time


@dataclass(frozen=True)
class EngineRow:
    """One signature on one engine at one precision, where a report covers several."""

    engine: str
    precision: str
    verdict: Literal["ok", "failed", "accepted", "warning", "predicted", "not run"]
    partition: Partition | None = None
    cause: str | None = None  # the code of its first finding, or why it was not run
    operator: int | None = None
    signature: str | None = None
    why_not_run: str | None = None  # if set, the verdict rests on the engine's plan alone


@dataclass(frozen=True)
class Report:
    model: str
    fusion: str
    precision: str
    device: str
    renderer: str
    inputs: tuple[str, ...]  # a description of each sample
    operators: int
    dispatches: int
    outputs: tuple[OutputErrors, ...]  # like `tensors`, of the sample that fared worst
    tensors: tuple[TensorErrors, ...] = field(repr=False)
    first_divergence: TensorErrors | None
    findings: tuple[Finding, ...]
    warnings: tuple[Finding, ...]
    keep_fp32: KeepFp32 | None = None
    litert_error: float | None = None  # of the reference against LiteRT's CPU interpreter
    notes: tuple[str, ...] = ()
    engine: str = GL_ENGINE
    engine_title: str = ""
    partition: Partition = field(default=Partition(starts=True, on_gpu=0, on_cpu=0))
    handed_to_cpu: tuple[OutputErrors, ...] = ()  # the tensors at which the GPU's part ends
    fp16_ok: bool | None = None  # None unless fp16 was tried beside fp32
    accepted: int = 0  # how many of the warnings are accepted findings; they come first
    search_runs: int = 0  # of cuts of the model, on an engine that shows only outputs
    engines: tuple[EngineRow, ...] = ()
    signature: str | None = None  # that the outputs belong to
    fp16_outputs: tuple[OutputErrors, ...] = ()  # if fp16 was tried beside fp32, and failed
    why_not_run: str | None = None  # if set, the report rests on the engine's plan alone
    optional: tuple[str, ...] = ()  # the engines whose blockers are only warnings
    fp16_partition: Partition | None = None  # if fp16 was tried though fp32 does not start

    @property
    def ok(self) -> bool:
        return not self.findings

    @property
    def blockers(self) -> tuple[Blocker, ...]:
        """Also those that are only warnings, since they keep the model off the GPU no less."""
        return blockers_of((*self.findings, *self.warnings[: self.accepted], *self.tolerated))

    @property
    def tolerated(self) -> tuple[Finding, ...]:
        """The warnings that would be findings if their engine were named."""
        return tuple(w for w in self.warnings if w.engine in self.optional and w.blocks)

    def accepting(self, codes: Collection[str]) -> "Report":
        """This report, with these findings as warnings. Each is named as for `--accept`."""
        findings = tuple(finding for finding in self.findings if not finding.is_among(codes))
        accepted = tuple(finding for finding in self.findings if finding.is_among(codes))

        def judged(row: EngineRow) -> EngineRow:
            is_clear = all(finding.engine != row.engine for finding in findings)
            return replace(row, verdict="accepted") if row.verdict == "failed" and is_clear else row

        return replace(
            self,
            engines=tuple(map(judged, self.engines)),
            findings=findings,
            warnings=accepted + self.warnings,
            accepted=self.accepted + len(accepted),
        )

    def to_dict(self) -> dict[str, Any]:
        """Ready for `json.dumps`. JSON has no such numbers, so two become "inf" and "nan"."""
        blockers = [asdict(blocker) for blocker in self.blockers]
        return {"ok": self.ok, **_finite(asdict(self) | {"blockers": blockers})}

    def _displayed_as(self, html: Callable[[], str]) -> "Report":
        """The display is no field: it is not compared, copied, pickled or written as JSON."""
        vars(self)["_html"] = html
        return self

    def _repr_html_(self) -> str | None:
        html: Callable[[], str] | None = vars(self).get("_html")
        return html() if html else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_html"}


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
