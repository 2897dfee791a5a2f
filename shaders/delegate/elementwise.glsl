// The functions that the delegate computes in its own way; the rest come from ../elementwise.glsl.

//: elu
value_0 = mix({{a}}, exp({{a}}) - 1.0, lessThan({{a}}, vec4(0.0)));
//: floor_mod
value_0 = {{a}} - floor(rounded_quotient({{a}}, {{b}})) * {{b}};
//: gelu
value_0 = 0.5 * {{a}} * (1.0 + bounded_tanh({{a}} * (0.7978845608 + 0.0356774081 * {{a}} * {{a}})));
//: hard_swish
value_0 = {{a}} * clamp({{a}} / 6.0 + 0.5, 0.0, 1.0);
//: leaky_relu
value_0 = max({{a}}, min({{alpha}} * {{a}}, 0.0));
//: pow
value_0 = pow({{a}}, {{b}});
//: prelu
value_0 = max({{a}}, 0.0) + {{b}} * min({{a}}, 0.0);
//: quantize_and_dequantize
value_0 = floor((clamp({{a}}, {{low}}, {{high}}) - {{low}}) / {{scale}} + 0.5) * {{scale}} + {{low}};
//: tanh
value_0 = bounded_tanh({{a}});

// In fp16, Mesa computes these two in half floats when both operands come straight from memory.
//: subtract:half
value_0 = to_half(to_half({{a}}) - to_half({{b}}));
//: squared_diff:half
value_0 = to_half(to_half({{a}}) - to_half({{b}}));
value_0 = to_half(value_0 * value_0);

// These three declare a local outside any braces, as the real ones do: in-place fusion trips on it.
//: log
vec4 undefined = vec4({{nan}});
value_0 = mix(undefined, log({{a}}), greaterThan({{a}}, vec4(0.0)));
//: rsqrt
vec4 undefined = vec4({{nan}});
value_0 = mix(undefined, inversesqrt({{a}}), greaterThan({{a}}, vec4(0.0)));
//: sqrt
vec4 undefined = vec4({{nan}});
value_0 = mix(undefined, sqrt({{a}}), greaterThanEqual({{a}}, vec4(0.0)));

// With their faults undone: `body` is the kernel above, on operands that it gets right.
//: leaky_relu:undone
{
vec4 below = min(value_0, 0.0);
{{body}}
value_0 += {{rest}} * below;
}
//: pow:undone
{
vec4 base = {{a}}, exponent = {{b}};
{{body}}
vec4 turn = mix(vec4({{nan}}), 1.0 - 2.0 * mod(exponent, 2.0), equal(exponent, floor(exponent)));
value_0 = mix(value_0, value_0 * turn, lessThan(base, vec4(0.0)));
vec4 of_zero = mix(vec4({{infinity}}), vec4(1.0), equal(exponent, vec4(0.0)));
of_zero = mix(of_zero, value_0, greaterThan(exponent, vec4(0.0)));
value_0 = mix(value_0, of_zero, equal(base, vec4(0.0)));
}

//: lstm
//% for gate in ("admit", "candidate", "keep", "show")
//% set slice, shift = loop.index0 * stride // 4, loop.index0 * stride % 4
vec4 {{gate}} = $input_data_0[0, 0, gid.z + {{slice}}]$;
//% if shift
{{gate}} = vec4({{gate}}.{{"xyzw"[shift:]}}, $input_data_0[0, 0, gid.z + {{slice + 1}}]$.{{"xyzw"[:shift]}});
//% endif
//% endfor
value_0 = bounded_tanh(candidate) / (1.0 + exp(-admit)) + $input_data_1[0, 0, gid.z]$ / (1.0 + exp(-keep));
value_1 = bounded_tanh(value_0) / (1.0 + exp(-show));
