// One section a function. a, b and c are its operands, and T is their vector type.
// A section named "function:integer" replaces the plain one for integer operands, and
// "function:unsigned" replaces both for uint32. More sections are in xla/.

//: abs
value_0 = abs({{a}});
//: abs:unsigned
value_0 = {{a}};
//: add
value_0 = {{a}} + {{b}};
//: atan2
value_0 = angle_of({{a}}, {{b}});
//: cast
value_0 = {{result}}({{a}});
//: cast:truncating
value_0 = {{result}}(trunc({{a}}));
//: cast:boolean
value_0 = ivec4(notEqual({{a}}, {{T}}(0)));
//: ceil
value_0 = ceil({{a}});
//: clamp
value_0 = {{ "min(max(%s, %s), %s)" % (a, low, high) if high else "max(%s, %s)" % (a, low) }};
//: copy
value_0 = {{a}};
//: cos
value_0 = sine_of({{a}}, 1);
//: div
value_0 = {{a}} / {{b}};
//: div:integer
// Division by zero gives all ones.
value_0 = choose_each(equal({{b}}, ivec4(0)), ivec4(-1), truncated_quotient({{a}}, {{b}}));
//: div:unsigned
value_0 = choose_each(equal({{b}}, uvec4(0u)), uvec4(0xffffffffu), {{a}} / max({{b}}, 1u));
//: elu
{
  // Near 0, exp(x) - 1 has lost most of its digits.
  vec4 x = {{a}}, series = x + x * x * (0.5 + x / 6.0);
  value_0 = mix(x, mix(exp(x) - 1.0, series, greaterThan(x, vec4(-0.02))), lessThan(x, vec4(0.0)));
}
//: equal
value_0 = ivec4(equal({{a}}, {{b}}));
//: exp
value_0 = exp({{a}});
//: floor
value_0 = floor({{a}});
//: floor_div
value_0 = floor(rounded_quotient({{a}}, {{b}}));
//: floor_div:integer
value_0 = floored_quotient({{a}}, {{b}});
//: floor_div:unsigned
value_0 = {{a}} / max({{b}}, 1u);
//: floor_mod
{
  vec4 divisor = {{b}}, rest = truncated_remainder({{a}}, divisor);
  value_0 = mix(rest, rest + divisor, lessThan(sign(rest) * sign(divisor), vec4(0.0)));
}
//: floor_mod:integer
value_0 = {{a}} - floored_quotient({{a}}, {{b}}) * {{b}};
//: floor_mod:unsigned
value_0 = {{a}} % max({{b}}, 1u);
//: gelu
{
  // The normal distribution's tail, by Abramowitz and Stegun 7.1.26: off by 1e-7 at most.
  vec4 t = 1.0 / (1.0 + 0.23164189 * abs({{a}}));
  vec4 series = 1.421413741 + t * (-1.453152027 + t * 1.061405429);
  series = t * (0.254829592 + t * (-0.284496736 + t * series));
  vec4 tail = 0.5 * series * exp(-0.5 * {{a}} * {{a}});
  value_0 = {{a}} * mix(1.0 - tail, tail, lessThan({{a}}, vec4(0.0)));
}
//: gelu_tanh
value_0 = {{a}} / (1.0 + exp(-{{a}} * (1.5957691216 + 0.0713548163 * {{a}} * {{a}})));
//: greater
value_0 = ivec4(greaterThan({{a}}, {{b}}));
//: greater_equal
value_0 = ivec4(greaterThanEqual({{a}}, {{b}}));
//: hard_swish
value_0 = {{a}} * (clamp({{a}} + 3.0, 0.0, 6.0) * (1.0 / 6.0));
//: leaky_relu
value_0 = mix({{a}}, {{alpha}} * {{a}}, lessThan({{a}}, vec4(0.0)));
//: less
value_0 = ivec4(lessThan({{a}}, {{b}}));
//: less_equal
value_0 = ivec4(lessThanEqual({{a}}, {{b}}));
//: log
value_0 = on_positives({{a}}, log({{a}}), -vec4({{infinity}}));
//: logical_and
value_0 = {{a}} & {{b}};
//: logical_not
value_0 = {{a}} ^ 1;
//: logical_or
value_0 = {{a}} | {{b}};
//: maximum
value_0 = max({{a}}, {{b}});
//: minimum
value_0 = min({{a}}, {{b}});
//: mul
value_0 = {{a}} * {{b}};
//: neg
value_0 = -{{a}};
//: not_equal
value_0 = ivec4(notEqual({{a}}, {{b}}));
//: pow
{
  // GLSL's pow knows neither a negative base nor a zero one.
  vec4 base = {{a}}, exponent = {{b}};
  vec4 logarithm = on_positives(abs(base), log2(abs(base)), -vec4({{infinity}}));
  vec4 power = mix(exp2(exponent * logarithm), vec4(1.0), equal(exponent, vec4(0.0)));
  vec4 negated = mix(-power, power, equal(fract(0.5 * exponent), vec4(0.0)));
  negated = mix(vec4({{nan}}), negated, equal(fract(exponent), vec4(0.0)));
  value_0 = mix(power, negated, lessThan(base, vec4(0.0)));
}
//: pow:integer
{
  {{T}} base = {{a}}, power = {{T}}(1);
  {{T}} exponent = {{b}};
  for (int bit = 31; bit >= 0; --bit) {
    power *= power * choose_each(bvec4(uvec4(exponent) >> bit & 1u), base, {{T}}(1));
  }
  // Under a negative exponent only 1 and -1 stay whole.
  {{T}} whole = choose_each(equal(abs(ivec4(base)), ivec4(1)), power, {{T}}(0));
  value_0 = choose_each(lessThan(exponent, {{T}}(0)), whole, power);
}
//: prelu
value_0 = mix({{a}}, {{b}} * {{a}}, lessThan({{a}}, vec4(0.0)));
//: quantize
// Halves round away from zero.
value_0 = {{a}} / {{scale}};
value_0 = clamp(sign(value_0) * floor(abs(value_0) + 0.5), {{low}}, {{high}}) * {{scale}};
//: round
value_0 = roundEven({{a}});
//: rsqrt
value_0 = on_positives({{a}}, inversesqrt({{a}}), with_sign_of(vec4({{infinity}}), {{a}}));
//: select
//% for lane in "xyzw"
value_0.{{lane}} = {{a}}.{{lane}} != 0 ? {{b}}.{{lane}} : {{c}}.{{lane}};
//% endfor
//: sigmoid
value_0 = 1.0 / (1.0 + exp(-{{a}}));
//: sign
value_0 = sign({{a}});
//: sign:unsigned
value_0 = min({{a}}, 1u);
//: sin
value_0 = sine_of({{a}}, 0);
//: sqrt
value_0 = on_positives({{a}}, sqrt({{a}}), {{a}});
//: square
value_0 = {{a}} * {{a}};
//: squared_diff
value_0 = {{a}} - {{b}};
value_0 *= value_0;
//: subtract
value_0 = {{a}} - {{b}};
//: tanh
{
  // Drivers build tanh from exp, which overflows for large values and cancels for small ones.
  vec4 x = clamp({{a}}, -10.0, 10.0);
  vec4 series = x + x * x * x * (x * x * (2.0 / 15.0) - 1.0 / 3.0);
  value_0 = mix(tanh(x), series, lessThan(abs(x), vec4(0.1)));
}

// What a narrow type does to a result that was computed in 32 bits.
//: narrow:float
value_0 = to_half(value_0);
//: narrow:bfloat
value_0 = to_bfloat(value_0);
//: narrow:integer
value_0 = ivec4(bitfieldExtract({{T}}(value_0), 0, {{bits}}));
