"""A whole .tflite file in memory. Only `reader` and `writer` touch a flatbuffer."""
