"""The values of options that `--help` lists, apart from the slow imports of the code they steer."""

FUSIONS = ("none", "delegate", "tuned")
ENGINES = ("gl", "drift")
ALL_ENGINES = "all"
PRECISIONS = ("fp32", "fp16")
BACKENDS = ("auto", "egl", "glfw")
PIXEL_RANGES = {"0,1": (0, 1), "-1,1": (-1, 1), "0,255": (0, 255)}
