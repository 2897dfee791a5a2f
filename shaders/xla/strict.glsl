// The float functions of elementwise.glsl whose strict form differs. `precise` stops a driver from
// regrouping sums and products.

//: add
{ precise vec4 exact = {{a}} + {{b}}; value_0 = exact; }
//: cast:truncating
{
  dvec4 whole = dvec4(trunc(choose_each(are_nan({{a}}), vec4(0.0), {{a}})));
  value_0 = {{result}}(clamp(whole, {{least}}.0lf, {{most}}.0lf));
}
//: div
value_0 = rounded_quotient({{a}}, {{b}});
//: equal
value_0 = ivec4(equal(ordinal_of({{a}}), ordinal_of({{b}}))) & are_ordered({{a}}, {{b}});
//: exp
value_0 = choose_each(are_nan({{a}}), {{a}}, exp({{a}}));
//: greater
value_0 = ivec4(greaterThan(ordinal_of({{a}}), ordinal_of({{b}}))) & are_ordered({{a}}, {{b}});
//: greater_equal
value_0 = ivec4(greaterThanEqual(ordinal_of({{a}}), ordinal_of({{b}}))) & are_ordered({{a}}, {{b}});
//: less
value_0 = ivec4(lessThan(ordinal_of({{a}}), ordinal_of({{b}}))) & are_ordered({{a}}, {{b}});
//: less_equal
value_0 = ivec4(lessThanEqual(ordinal_of({{a}}), ordinal_of({{b}}))) & are_ordered({{a}}, {{b}});
//: log
value_0 = logarithm_of({{a}});
//: maximum
{
  vec4 left = {{a}}, right = {{b}};
  value_0 = choose_each(lessThan(total_order_key(left), total_order_key(right)), right, left);
  value_0 = choose_each(are_nan(left), left, choose_each(are_nan(right), right, value_0));
}
//: minimum
{
  vec4 left = {{a}}, right = {{b}};
  value_0 = choose_each(lessThan(total_order_key(right), total_order_key(left)), right, left);
  value_0 = choose_each(are_nan(left), left, choose_each(are_nan(right), right, value_0));
}
//: mul
{ precise vec4 exact = {{a}} * {{b}}; value_0 = exact; }
//: neg
value_0 = uintBitsToFloat(floatBitsToUint({{a}}) ^ 0x80000000u);
//: not_equal
value_0 = ivec4(equal(ordinal_of({{a}}), ordinal_of({{b}}))) & are_ordered({{a}}, {{b}}) ^ 1;
//: pow
{
  vec4 base = {{a}}, exponent = {{b}};
  vec4 power = power_of(abs(base), exponent);
  power = choose_each(equal(abs(base), vec4(1.0)), vec4(1.0), power);
  bvec4 is_whole = equal(floor(exponent), exponent);
  bvec4 is_odd = equal(abs(exponent - 2.0 * trunc(0.5 * exponent)), vec4(1.0));
  power = choose_each(is_odd, with_sign_of(power, base), power);
  ivec4 is_complex = ivec4(lessThan(base, vec4(0.0))) & ivec4(not(is_whole)) & ivec4(not(isinf(base)));
  power = choose_each(bvec4(is_complex | are_ordered(base, exponent) ^ 1), vec4({{nan}}), power);
  ivec4 is_one = ivec4(equal(ordinal_of(exponent), ivec4(0))) | ivec4(equal(floatBitsToInt(base), ivec4(0x3f800000)));
  value_0 = choose_each(bvec4(is_one), vec4(1.0), power);
}
//: sign
value_0 = choose_each(are_nan({{a}}), {{a}}, with_sign_of(vec4(notEqual(ordinal_of({{a}}), ivec4(0))), {{a}}));
//: sqrt
value_0 = on_positives({{a}}, rounded_root({{a}}), {{a}});
//: subtract
{ precise vec4 exact = {{a}} - {{b}}; value_0 = exact; }
//: tanh
{
  // Drivers build tanh from exp, which overflows for large values and cancels for small ones.
  vec4 x = {{a}}, grown = exp_minus_one(2.0 * min(abs(x), 10.0));
  value_0 = choose_each(are_nan(x), x, with_sign_of(grown / (grown + 2.0), x));
}
