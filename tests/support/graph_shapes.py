"""Models of about any given number of operators, in the shapes that strain a planner."""

from glfuse.selftest.builder import ModelBuilder

SHAPE = (1, 2, 2, 4)


def chain(operators):
    builder = ModelBuilder()
    x = builder.input(SHAPE)
    for step in range(operators):
        x = builder.op(("NEG", "ABS")[step % 2], [x])
    return builder.build(x)


def tree(operators):
    builder = ModelBuilder()
    level = [builder.op("NEG", [builder.input(SHAPE)]) for _ in range(operators // 2)]
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        level = [builder.op("MAXIMUM", pair) for pair in pairs] + level[len(level) // 2 * 2 :]
    return builder.build(*level)


def ladder(operators):
    builder = ModelBuilder()
    rails = builder.input(SHAPE), builder.input(SHAPE)
    for _ in range(operators // 2):
        rails = builder.op("MAXIMUM", rails), builder.op("MINIMUM", rails)
    return builder.build(*rails)


SHAPES = {"chain": chain, "tree": tree, "ladder": ladder}
