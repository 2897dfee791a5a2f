// The functions that only HLO has, in the manner of elementwise.glsl. `bits` is the width of the
// operands' type; a narrow integer is stored extended to 32 bits.

//: and
value_0 = {{a}} & {{b}};
//: bfloat_to_bits
value_0 = ivec4(floatBitsToUint({{a}}) >> 16);
//: bits_to_bfloat
value_0 = intBitsToFloat({{a}} << 16);
//: bits_to_float
value_0 = uintBitsToFloat(uvec4({{a}}));
//: bits_to_half
{
  ivec4 magnitude = {{a}} & 0x7fff;
  ivec4 bias = choose_each(lessThan(magnitude, ivec4(0x7c00)), ivec4(112), ivec4(224));
  vec4 normal = intBitsToFloat((magnitude << 13) + (bias << 23));
  vec4 size = choose_each(lessThan(magnitude, ivec4(0x400)), vec4(magnitude) * {{2.0 ** -24}}, normal);
  value_0 = with_sign_of(size, intBitsToFloat({{a}} << 16));
}
//: cast:float_to_long
{
  // Saturates, and takes NaN to zero.
  dvec4 whole = choose_each(isnan({{a}}), dvec4(0), trunc(dvec4({{a}})));
  bvec4 too_large = greaterThanEqual(whole, dvec4({{most}}.0lf));
  dvec4 size = abs(choose_each(too_large, dvec4(0), max(whole, {{least}}.0lf)));
  dvec4 high = floor(size * {{2.0 ** -32}}lf);
  dvec4 magnitude = long_of(uvec4(size - high * 4294967296.0lf), uvec4(high));
  dvec4 largest = long_of(uvec4(0xffffffffu), uvec4({{most // 2**32}}u));
  value_0 = choose_each(too_large, largest, long_negated_where(lessThan(whole, dvec4(0)), magnitude));
}
//: cast:to_long
value_0 = {{ ("long_of(%s, uvec4(0u))" if T == "uvec4" else "long_of_int(%s)") % a }};
//: cbrt
{
  vec4 x = {{a}}, root = exp(logarithm_of(abs(x)) / 3.0);
  vec4 refined = root + (abs(x) / (root * root) - root) / 3.0;
  root = choose_each(bvec4(ivec4(isinf(x)) | ivec4(equal(x, vec4(0.0)))), x, refined);
  value_0 = choose_each(are_nan(x), x, with_sign_of(root, x));
}
//: erf
{
  // Taylor's series near zero; beyond, Abramowitz and Stegun 7.1.26.
  vec4 x = {{a}}, w = x * x, t = 1.0 / (1.0 + 0.3275911 * abs(x));
  vec4 near = 1.0 + w * (-1.0 / 3.0 + w * (0.1 + w * (-1.0 / 42.0 + w * (1.0 / 216.0 - w / 1320.0))));
  vec4 tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  vec4 size = choose_each(lessThan(w, vec4(0.25)), 1.1283791671 * x * near, 1.0 - tail * exp(-w));
  value_0 = choose_each(are_nan(x), x, with_sign_of(size, x));
}
//: expm1
value_0 = exp_minus_one({{a}});
//: float_to_bits
value_0 = {{result}}(floatBitsToUint({{a}}));
//: half_to_bits
{
  ivec4 magnitude = magnitude_bits({{a}}), normal = min((magnitude >> 13) - (112 << 10), 0x7c00 | magnitude >> 13 & 0x3ff);
  value_0 = choose_each(lessThan(normal, ivec4(0x400)), ivec4(abs({{a}}) * 16777216.0), normal);
  value_0 |= floatBitsToInt({{a}}) >> 16 & 0x8000;
}
//: is_finite
value_0 = ivec4(lessThan(magnitude_bits({{a}}), ivec4(0x7f800000)));
//: leading_zeros
value_0 = {{T}}({{bits - 1}} - findMSB(uvec4({{a}}) & {{2**bits - 1}}u));
//: log1p
{
  // The quotient makes up for what 1 + x rounds away.
  vec4 x = {{a}};
  precise vec4 sum = 1.0 + x, kept = sum - 1.0;
  vec4 factor = choose_each(lessThan(abs(x), vec4(1.0)), x / kept, vec4(1.0));
  value_0 = choose_each(equal(ordinal_of(kept), ivec4(0)), x, logarithm_of(sum) * factor);
}
//: not
value_0 = ~{{a}};
//: or
value_0 = {{a}} | {{b}};
//: popcount
value_0 = {{T}}(bitCount(uvec4({{a}}) & {{2**bits - 1}}u));
//: remainder
value_0 = truncated_remainder({{a}}, {{b}});
//: remainder:integer
{
  uvec4 rest = uvec4(abs({{a}})) % max(uvec4(abs({{b}})), 1u);
  value_0 = choose_each(equal({{b}}, ivec4(0)), {{a}}, ivec4(rest) * sign({{a}}));
}
//: remainder:unsigned
value_0 = choose_each(equal({{b}}, uvec4(0u)), {{a}}, {{a}} % max({{b}}, 1u));
//: round_away
value_0 = with_sign_of(floor(abs({{a}})) + vec4(greaterThanEqual(abs({{a}}) - floor(abs({{a}})), vec4(0.5))), {{a}});
//: shift_left
value_0 = choose_each(lessThan(uvec4({{b}}), uvec4({{bits}}u)), {{a}} << (uvec4({{b}}) & 31u), {{T}}(0));
//: shift_right_arithmetic
value_0 = {{T}}(ivec4({{a}}) << {{32 - bits}} >> {{32 - bits}} >> min(uvec4({{b}}), 31u));
//: shift_right_logical
value_0 = {{T}}(choose_each(lessThan(uvec4({{b}}), uvec4({{bits}}u)), (uvec4({{a}}) & {{2**bits - 1}}u) >> (uvec4({{b}}) & 31u), uvec4(0u)));
//: tan
value_0 = sine_of({{a}}, 0) / sine_of({{a}}, 1);
//: total_order
value_0 = total_order_key({{a}});
//: xor
value_0 = {{a}} ^ {{b}};
