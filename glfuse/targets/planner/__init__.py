"""One planner, of which the OpenCL back end and its descendant ML Drift are two dialects."""
