void main() {
  ivec3 gid = ivec3(gl_GlobalInvocationID);
  if (any(greaterThanEqual(gid, ivec3(2, 4, 2)))) return;
  vec4 value_0 = vec4(0);
  vec4 left = 2.0 * read_input_data_0(2 * gid.x, gid.y, gid.z);
  vec4 right = 2.0 * read_input_data_0(2 * gid.x + 1, gid.y, gid.z);
  left = sin(left);
  right = sin(right);
  write_output_data_0(2 * gid.x, gid.y, gid.z, left);
  write_output_data_0(2 * gid.x + 1, gid.y, gid.z, right);
}
