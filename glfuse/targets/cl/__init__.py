"""The OpenCL back end of TFLite's GPU delegate."""
