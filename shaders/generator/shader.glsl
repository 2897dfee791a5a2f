// The parts that the generator puts around a kernel.

//: header
#version 430
layout(local_size_x = {{workgroup[0]}}, local_size_y = {{workgroup[1]}}, local_size_z = {{workgroup[2]}}) in;

//: buffer
// One buffer and its accessors. Inputs are read as textures or images, which is several times faster.
//% set T, layout = storage.vector, tensor.layout
//% set wide = T == "dvec4"
//% set fetch = "imageLoad" if access == "image" else "texelFetch"
//% set paired = pairs_lanes and written and not read and not half and T == "vec4"
//% if access == "image"
layout(binding = {{slot}}, {{"rgba16f" if half else "rgba32ui"}}) readonly uniform {{"" if half else "u"}}imageBuffer {{name}};
//% elif access == "texture"
layout(binding = {{slot}}) uniform {{"" if half else "u"}}samplerBuffer {{name}};
//% else
layout(std430, binding = {{slot}}) {{"" if written else "readonly "}}buffer {{name}}_block { {{"uvec2" if half else "dvec2" if paired else T}} {{name}}[]; };
//% endif
//% if read
{{T}} read_{{name}}(int i) {
  //% if guarded
  if (uint(i) >= {{layout.texels}}u) return {{T}}(0);
  //% endif
  //% if access == "storage"
  return {{"vec4(unpackHalf2x16(%s[i].x), unpackHalf2x16(%s[i].y))" % (name, name) if half else name + "[i]"}};
  //% elif wide
  uvec4 a = {{fetch}}({{name}}, 2 * i), b = {{fetch}}({{name}}, 2 * i + 1);
  return dvec4(packDouble2x32(a.xy), packDouble2x32(a.zw), packDouble2x32(b.xy), packDouble2x32(b.zw));
  //% else
  return {{"uintBitsToFloat" if T == "vec4" and not half else T}}({{fetch}}({{name}}, i));
  //% endif
}
{{T}} read_{{name}}(int x, int y, int z) {
  //% if per_axis
  if (any(greaterThanEqual(uvec3(x, y, z), uvec3{{layout.grid}}))) return {{T}}(0);
  //% endif
  return read_{{name}}(z * {{layout.pixels}} + (y * {{layout.width}} + x));
}
//% endif
//% if written
void write_{{name}}(int i, {{T}} value) {
  //% if guarded
  if (uint(i) >= {{layout.texels}}u) return;
  //% endif
  //% if half
  value = to_half(value);
  //% endif
  //% if paired
  uvec4 bits = floatBitsToUint(value);
  {{name}}[i] = dvec2(packDouble2x32(bits.xy), packDouble2x32(bits.zw));
  //% else
  {{name}}[i] = {{"uvec2(packHalf2x16(value.xy), packHalf2x16(value.zw))" if half else "value"}};
  //% endif
}
void write_{{name}}(int x, int y, int z, {{T}} value) {
  write_{{name}}(z * {{layout.pixels}} + (y * {{layout.width}} + x), value);
}
//% endif

//: uniform
uniform float {{name}} = {{value}};

//: shared
shared vec4 {{name}}[{{length}}];
vec4 read_{{name}}(int i) { return uint(i) < {{length}}u ? {{name}}[i] : vec4(0.0); }
void write_{{name}}(int i, vec4 value) { if (uint(i) < {{length}}u) {{name}}[i] = value; }

//: opening
//% from "generator/numbering.glsl" import place_of
void main() {
//% if flat
uint invocation = gl_GlobalInvocationID.x{{" + gl_WorkGroupID.y * %du" % (groups[0] * workgroup[0]) if groups[1] > 1}};
//% if ragged
if (invocation >= {{workload[0] * workload[1] * workload[2]}}u) return;
//% endif
ivec3 gid = {{place_of(workload)}};
//% else
ivec3 gid = ivec3(gl_GlobalInvocationID);
//% if not shared
if (any(greaterThanEqual(gid, ivec3{{workload}}))) return;
//% endif
//% endif
// Every invocation must reach a barrier, so with shared variables none returns early.
//% for name, length in shared.items()
for (uint i = gl_LocalInvocationIndex; i < {{length}}u; i += {{workgroup[0] * workgroup[1] * workgroup[2]}}u) {{name}}[i] = vec4(0.0);
//% endfor
//% if shared
memoryBarrierShared();
barrier();
//% endif

//: values
//% for T in values
{{T}} value_{{loop.index0}} = {{T}}(0);
//% endfor

//: closing
//% for position in range(stores)
{{"if (all(lessThan(gid, ivec3%s))) " % (workload,) if shared}}$output_data_{{position}}[gid.x, gid.y, gid.z] = value_{{position}}$;
//% endfor
