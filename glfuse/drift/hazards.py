from glfuse.ir.fault import Hazard
from glfuse.ir.model import Model


def drift_hazards(model: Model) -> list[Hazard]:
    return []
