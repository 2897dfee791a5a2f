void main() {
  ivec3 gid = ivec3(gl_GlobalInvocationID);
  if (any(greaterThanEqual(gid, ivec3(4, 4, 2)))) return;
  vec4 value_0 = vec4(0);
  vec4 value_1 = vec4(0);
  vec4 value_2 = vec4(0);
  value_0 = read_input_data_0(gid.x, gid.y, gid.z);
  value_2 = read_input_data_1(gid.x, gid.y, gid.z);
  value_1 = read_input_data_2(gid.x, gid.y, gid.z);
  {
    value_0 = max(value_0, value_2);
  }
  {
    value_1 = max(value_1, 0.0);
  }
  { //FUSEDadd(maximum,relu)
    value_0 += value_1;
  }
  write_output_data_0(gid.x, gid.y, gid.z, value_0);
}
