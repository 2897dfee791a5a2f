// Takes the way of every kernel: a fetch from a view of a buffer, arithmetic, and a store.
#version 430
layout(local_size_x = {{texels}}) in;
layout(binding = 0) uniform usamplerBuffer given;
layout(std430, binding = 0) buffer result_block { vec4 result[]; };
void main() {
  int i = int(gl_GlobalInvocationID.x);
  result[i] = uintBitsToFloat(texelFetch(given, i)) * 3.0 + 1.0;
}
