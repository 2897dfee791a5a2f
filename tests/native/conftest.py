from contextlib import closing

import pytest

from glfuse.engines.modes import make_plan
from glfuse.ir.options import PlanOptions
from glfuse.native.targets import Target
from glfuse.runtime.executable import Executable
from glfuse.runtime.llvmpipe.targets import SOFTWARE
from glfuse.selftest.case import Case
from tests.support.outputs import assert_outputs_match


@pytest.fixture
def expected_of():
    """Gives a case's right outputs. A module may put another source in its place."""
    return Case.reference_outputs


@pytest.fixture
def tuned(context, expected_of):
    """Plans a case, checks its numbers on GL, and returns the plan."""

    def plan_of(case, costs=SOFTWARE, **settings):
        plan = make_plan(case.model(), PlanOptions("tuned", **settings), Target(costs))
        with closing(Executable(context, plan)) as executable:
            assert_outputs_match(case, executable.run(case.inputs), expected_of(case), 1e-4)
        return plan

    return plan_of
