// What tests/support/least_generous.py puts in place of GLSL's operators and functions.

//% for kind, scalar in (("", "float"), ("d", "double"), ("i", "int"), ("u", "uint"))
//% for size in range(1, 5)
//% set T = scalar if size == 1 else "%svec%d" % (kind, size)
//% for A, B in ([(T, T)] if size == 1 else [(T, T), (T, scalar), (scalar, T)])
//% if kind in ("", "d")
{{T}} worst_quotient({{A}} a, {{B}} b) { precise {{T}} q = a * ({{scalar}}(1) / b); return q; }
//% else
{{T}} worst_quotient({{A}} a, {{B}} b) { return a / b; }
// A negative operand leaves the result open: here it makes it absurd.
{{T}} worst_remainder({{A}} a, {{B}} b) { return a % b{{" + ((a | b) >> 31 & 0x3badbad)" if kind == "i"}}; }
//% endif
//% endfor
//% endfor
//% endfor

//% for T in ("float", "vec2", "vec3", "vec4")
//% set U, B = T.replace("float", "uint").replace("vec", "uvec"), T.replace("float", "bool").replace("vec", "bvec")
// The error's direction changes from one argument to the next, so that it cannot cancel.
{{T}} worst_sign({{T}} x) { return {{T}}(floatBitsToUint(x) * 2654435761u >> 31) * 2.0 - 1.0; }
{{T}} worst_ulps({{T}} x, {{T}} y, {{T}} ulps) { return y * (1.0 + worst_sign(x) * min(ulps, 400.0) * {{2.0 ** -24}}); }
{{T}} worst_outside({{T}} x, {{T}} y) { return mix({{T}}(12345.0), y, {{B}}(max(sign(x), 0.0))); }
{{T}} worst_logarithm({{T}} x, {{T}} y) {
  {{B}} is_near_one = {{B}}(step(0.5, x) * step(x, {{T}}(2.0)));
  return worst_outside(x, mix(worst_ulps(x, y, {{T}}(3.0)), y + worst_sign(x) * {{2.0 ** -21}}, is_near_one));
}
{{T}} worst_exp({{T}} x) { return worst_ulps(x, exp(x), 3.0 + 2.0 * abs(x)); }
{{T}} worst_exp2({{T}} x) { return worst_ulps(x, exp2(x), 3.0 + 2.0 * abs(x)); }
{{T}} worst_log({{T}} x) { return worst_logarithm(x, log(x)); }
{{T}} worst_log2({{T}} x) { return worst_logarithm(x, log2(x)); }
{{T}} worst_pow({{T}} x, {{T}} y) { return mix(pow(x, y), worst_exp2(y * worst_log2(x)), {{B}}(max(sign(x), 0.0))); }
{{T}} worst_inversesqrt({{T}} x) { return worst_outside(x, worst_ulps(x, inversesqrt(x), {{T}}(2.0))); }
{{T}} worst_sqrt({{T}} x) { return mix(x, worst_outside(x, worst_ulps(x, sqrt(x), {{T}}(4.0))), {{B}}(x)); }
{{T}} worst_tanh({{T}} x) { return worst_quotient(worst_exp(x) - worst_exp(-x), worst_exp(x) + worst_exp(-x)); }
// GLSL states no bound for these; this is Vulkan's.
//% for name in ("sin", "cos", "tan")
{{T}} worst_{{name}}({{T}} x) { return {{name}}(x) + worst_sign(x) * {{2.0 ** -11}}; }
//% endfor
{{T}} worst_atan({{T}} y, {{T}} x) { return atan(y, x) * (1.0 + worst_sign(x) * {{2.0 ** -11}}); }
//% endfor

uint worst_packHalf2x16(vec2 x) {
  uint nearest = packHalf2x16(x);
  uvec2 is_larger = uvec2(greaterThan(abs(unpackHalf2x16(nearest)), abs(x)));
  return nearest - (is_larger.x | is_larger.y << 16);
}

uvec4 worst_texelFetch(usamplerBuffer s, int i) { return uint(i) < uint(textureSize(s)) ? texelFetch(s, i) : uvec4(~0u); }
vec4 worst_texelFetch(samplerBuffer s, int i) { return uint(i) < uint(textureSize(s)) ? texelFetch(s, i) : vec4(uintBitsToFloat(~0u)); }
// An access outside a storage block lands on its first element.
int worst_index(int i, int length) { return uint(i) < uint(length) ? i : 0; }
