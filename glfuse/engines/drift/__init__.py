"""The real ML Drift, LiteRT's current GPU engine, on WebGPU and Vulkan."""
