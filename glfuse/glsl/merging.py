"""Gathers the parameters, objects and shared variables of several kernels under distinct names."""

from dataclasses import replace
from typing import Any

from glfuse.ir.code import Code, Template, edited, expand, rename_identifiers
from glfuse.ir.kernel import Kernel
from glfuse.ir.literals import Parameter
from glfuse.ir.tensor import Tensor


class Resources:
    def __init__(self) -> None:
        self._parameters: dict[str, Parameter] = {}
        self._objects: dict[str, Tensor] = {}
        self._shared: dict[str, int] = {}
        self._taken: set[str] = set()
        self._iterations = 0
        self._has_unknown_loops = False
        self._may_leave_gaps = False

    def adopt(self, kernel: Kernel) -> Code:
        """Take over what a kernel declares, and return its source under the names it now has."""
        names = {name: self._claim(name) for name in (*kernel.parameters, *kernel.objects)}
        shared = {name: self._claim(name) for name in kernel.shared}
        self._parameters |= {names[name]: value for name, value in kernel.parameters.items()}
        self._objects |= {names[name]: tensor for name, tensor in kernel.objects.items()}
        self._shared |= {shared[name]: length for name, length in kernel.shared.items()}
        self._iterations += kernel.iterations
        self._has_unknown_loops |= kernel.has_unknown_loops
        self._may_leave_gaps |= kernel.may_leave_gaps
        sizes = {
            f"{name}_{axis}": f"{names[name]}_{axis}" for name in kernel.objects for axis in "whc"
        }
        names = {old: new for old, new in (sizes | names).items() if old != new}
        shared = {old: new for old, new in shared.items() if old != new}
        if not names and not shared:
            return kernel.source

        def renamed(template: Template) -> Template:
            return template._replace(name=names.get(template.name, template.name))

        # Shared variables may also be named outside templates.
        return edited(kernel.source, lambda text: rename_identifiers(expand(text, renamed), shared))

    def _claim(self, name: str) -> str:
        free, counter = name, len(self._taken)
        while free in self._taken:
            free, counter = f"{name}{counter}", counter + 1
        self._taken.add(free)
        return free

    def kernel(self, host: Kernel, source: Code, **changes: Any) -> Kernel:
        """`host`, with this source and everything that was adopted."""
        return replace(
            host,
            source=source,
            parameters=self._parameters,
            objects=self._objects,
            shared=self._shared,
            iterations=self._iterations,
            has_unknown_loops=self._has_unknown_loops,
            may_leave_gaps=self._may_leave_gaps,
            **changes,
        )
