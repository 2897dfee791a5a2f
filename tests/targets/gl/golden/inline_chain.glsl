void main() {
  ivec3 gid = ivec3(gl_GlobalInvocationID);
  if (any(greaterThanEqual(gid, ivec3(4, 4, 2)))) return;
  vec4 value_0 = vec4(0);
  value_0 = read_input_data_0(gid.x, gid.y, gid.z);
  {
    value_0 *= 3.0;
  }
  {
    value_0 += 0.5 * read_offsets(gid.z);
  }
  write_output_data_0(gid.x, gid.y, gid.z, value_0);
}
