// Helpers, one a section. A shader gets those that it names; each may use those above it.

//: choose_each
// GLSL 4.3 has no mix() for integers.
//% for T in ("vec4", "ivec4", "uvec4", "dvec4")
{{T}} choose_each(bvec4 c, {{T}} a, {{T}} b) {
  return {{T}}(c.x ? a.x : b.x, c.y ? a.y : b.y, c.z ? a.z : b.z, c.w ? a.w : b.w);
}
//% endfor

// Floats are told apart by their bits, because GLSL promises nothing about NaN or -0.

//: magnitude_bits
ivec4 magnitude_bits(vec4 x) { return floatBitsToInt(x) & 0x7fffffff; }
//: with_sign_of
vec4 with_sign_of(vec4 magnitude, vec4 x) {
  return uintBitsToFloat(uvec4(magnitude_bits(magnitude)) | floatBitsToUint(x) & 0x80000000u);
}
//: are_nan
bvec4 are_nan(vec4 x) { return greaterThan(magnitude_bits(x), ivec4(0x7f800000)); }
//: are_ordered
ivec4 are_ordered(vec4 a, vec4 b) {
  return ivec4(lessThanEqual(max(magnitude_bits(a), magnitude_bits(b)), ivec4(0x7f800000)));
}
//: total_order_key
ivec4 total_order_key(vec4 x) {
  ivec4 bits = floatBitsToInt(x);
  return bits ^ (bits >> 31 & 0x7fffffff);
}
//: ordinal_of
// Grows with the number. The zeros share one ordinal with the denormals, as in XLA on a CPU.
ivec4 ordinal_of(vec4 x) {
  ivec4 magnitude = magnitude_bits(x), negative = floatBitsToInt(x) >> 31;
  magnitude &= 0x007fffff - magnitude >> 31;
  return (magnitude ^ negative) - negative;
}
//: hidden_zero
// A zero that the compiler cannot see. Mesa folds x + 0, x * 0 and x / 0 even when they are precise.
vec4 hidden_zero(uint bits) { return vec4(uintBitsToFloat(bits | gl_NumWorkGroups.z >> 31)); }
//: to_bfloat
// To nearest, ties to even. A NaN must keep a bit of its payload.
vec4 to_bfloat(vec4 x) {
  uvec4 bits = floatBitsToUint(x);
  uvec4 quiet = bits | uvec4(equal(bits & 0x007f0000u, uvec4(0u))) << 22;
  bits = choose_each(are_nan(x), quiet, bits + 0x7fffu + (bits >> 16 & 1u));
  return uintBitsToFloat(bits & 0xffff0000u);
}
//: are_normal
bvec4 are_normal(vec4 x) { return lessThan(uvec4(magnitude_bits(x) - 0x00800000), uvec4(0x7f000000u)); }
//: significand_of
ivec4 significand_of(vec4 x) { return floatBitsToInt(x) & 0x007fffff | 0x00800000; }
//: rounded_quotient
// As IEEE 754 divides. GLSL's quotient may be off by 2.5 units in the last place, so that 49 / 49
// is less than 1. Here it only estimates the digits, and their remainder corrects them.
vec4 rounded_quotient(vec4 a, vec4 b) {
  ivec4 top = significand_of(a), bottom = significand_of(b), is_below = ivec4(lessThan(top, bottom));
  top <<= is_below;
  vec4 inverse = 1.0 / vec4(bottom);
  ivec4 digits = ivec4(vec4(top) * inverse * 16777216.0);
  ivec4 rest = (top << 24) - digits * bottom, more = ivec4(roundEven(vec4(rest) * inverse));
  digits += more + (rest - more * bottom >> 31);
  ivec4 exponent = (magnitude_bits(a) >> 23) - (magnitude_bits(b) >> 23) - is_below + 126;
  ivec4 bits = min((clamp(exponent, -1, 254) << 23) + (digits + 1 >> 1), 0x7f800000);
  bits &= 0x007fffff - bits >> 31;
  vec4 finite = intBitsToFloat(bits | (floatBitsToInt(a) ^ floatBitsToInt(b)) & 0x80000000);
  // Beside a zero, an infinity or a NaN, only the sign of a number matters.
  precise vec4 special = choose_each(are_normal(a), sign(a), a) / choose_each(are_normal(b), sign(b), b);
  return choose_each(bvec4(ivec4(are_normal(a)) & ivec4(are_normal(b))), finite, special);
}
//: rounded_root
// The square root of a positive number, as IEEE 754 has it, found in the same way.
vec4 rounded_root(vec4 x) {
  ivec4 exponent = magnitude_bits(x) >> 23, top = significand_of(x) << (~exponent & 1);
  ivec4 root = ivec4(sqrt(vec4(top) * 8388608.0));
  root += ivec4(roundEven(vec4((top << 23) - root * root) / vec4(2 * root)));
  ivec4 rest = (top << 23) - root * root;
  root += ivec4(greaterThan(rest, root)) - ivec4(lessThanEqual(rest, -root));
  return choose_each(are_normal(x), intBitsToFloat((exponent + 125 >> 1 << 23) + root), sqrt(x));
}
//: truncated_remainder
// C's fmod, which is exact: the long division of the significands, eight bits a round.
vec4 truncated_remainder(vec4 a, vec4 b) {
  uvec4 divisor = uvec4(significand_of(b)), rest = uvec4(significand_of(a));
  ivec4 left = max((magnitude_bits(a) >> 23) - (magnitude_bits(b) >> 23), 0);
  do {
    ivec4 bits = min(left, 8);
    rest = (rest << bits) % divisor;
    left -= bits;
  } while (left != ivec4(0));
  precise vec4 size = vec4(rest) * uintBitsToFloat(0x34000000u) * intBitsToFloat(magnitude_bits(b) & 0x7f800000);
  size = choose_each(lessThan(magnitude_bits(a), magnitude_bits(b)), a, size);
  ivec4 is_defined = are_ordered(a, b) & ivec4(lessThan(magnitude_bits(a), ivec4(0x7f800000)));
  is_defined &= ivec4(notEqual(ordinal_of(b), ivec4(0)));
  return choose_each(bvec4(is_defined), with_sign_of(size, a), vec4(uintBitsToFloat(0x7fc00000u)));
}
//: truncated_quotient
// GLSL leaves negative quotients open. Division by zero gives zero.
ivec4 truncated_quotient(ivec4 a, ivec4 b) {
  return ivec4(uvec4(abs(a)) / max(uvec4(abs(b)), 1u)) * sign(a) * sign(b);
}
//: floored_quotient
ivec4 floored_quotient(ivec4 a, ivec4 b) {
  ivec4 quotient = truncated_quotient(a, b);
  return quotient + ((a ^ b) >> 31 & -ivec4(notEqual(quotient * b, a)));
}
//: sine_of
// Of x plus some quarter turns. GLSL promises nothing about the precision of sin and cos.
vec4 sine_of(vec4 x, int quarters) {
  vec4 turns = roundEven(x * 0.636619772);
  // A quarter turn in four parts, the first three so short that their products are exact.
  precise vec4 r = x - turns * 1.5703125 - turns * 4.84466552734375e-4 + turns * 6.407499313354492e-7;
  r = clamp(r - turns * 9.920936295e-10, -1.0, 1.0);
  vec4 w = r * r;
  vec4 sine = r * (1.0 + w * (-1.0 / 6.0 + w * (1.0 / 120.0 + w * (-1.0 / 5040.0 + w * (1.0 / 362880.0)))));
  vec4 cosine = 1.0 + w * (-0.5 + w * (1.0 / 24.0 + w * (-1.0 / 720.0 + w * (1.0 / 40320.0 - w * (1.0 / 3628800.0)))));
  ivec4 quadrant = ivec4(turns - 4.0 * floor(0.25 * turns)) + quarters;
  sine = choose_each(lessThan(abs(x), vec4(1e-4)), x, sine);  // which keeps the sign of a zero
  vec4 size = choose_each(bvec4(quadrant & 1), cosine, sine);
  vec4 signed_size = intBitsToFloat(floatBitsToInt(size) ^ (quadrant & 2) << 30);
  return choose_each(lessThan(magnitude_bits(x), ivec4(0x7f800000)), signed_size, vec4(uintBitsToFloat(0x7fc00000u)));
}
//: angle_of
// C's atan2. GLSL's atan is coarse, and knows neither the zeros nor the infinities.
vec4 angle_of(vec4 y, vec4 x) {
  vec4 ratio = min(abs(x), abs(y)) / max(abs(x), abs(y));
  ratio = choose_each(equal(magnitude_bits(x), magnitude_bits(y)), vec4(notEqual(magnitude_bits(x), ivec4(0))), ratio);
  vec4 t = ratio / (1.0 + sqrt(1.0 + ratio * ratio)), series = vec4(0.0);  // of half the angle
  //% for term in range(17, 0, -2)
  series = 1.0 / {{term}}.0 - t * t * series;
  //% endfor
  vec4 angle = 2.0 * t * series;
  angle = choose_each(lessThan(magnitude_bits(x), magnitude_bits(y)), 1.57079632679 - angle, angle);
  angle = choose_each(lessThan(floatBitsToInt(x), ivec4(0)), 3.14159265359 - angle, angle);
  return choose_each(bvec4(are_ordered(x, y)), with_sign_of(angle, y), vec4(uintBitsToFloat(0x7fc00000u)));
}
//: bounded_tanh
// A driver may build tanh from exp, which overflows. Mesa bounds the argument in the same way.
vec4 bounded_tanh(vec4 x) { return tanh(clamp(x, -10.0, 10.0)); }
//: on_positives
// GLSL leaves logarithms and roots open for other numbers.
vec4 on_positives(vec4 x, vec4 result, vec4 at_zero) {
  vec4 elsewhere = mix(vec4(uintBitsToFloat(0x7fc00000u)), at_zero, equal(x, vec4(0.0)));
  return mix(elsewhere, result, greaterThan(x, vec4(0.0)));
}
//: logarithm_of
// GLSL's log may be off by 2^-21 near 1, which there is more than the result itself.
vec4 logarithm_of(vec4 x) {
  vec4 z = (x - 1.0) / (x + 1.0), w = z * z;
  vec4 series = 2.0 * z * (1.0 + w * (1.0 / 3.0 + w * (0.2 + w * (1.0 / 7.0 + w / 9.0))));
  vec4 far = on_positives(x, log(x), vec4(uintBitsToFloat(0xff800000u)));
  return choose_each(are_nan(x), x, choose_each(lessThan(abs(x - 1.0), vec4(0.3)), series, far));
}
//: power_of
// Of a positive base. The error of GLSL's exp2 grows with its argument, so whole powers of two are
// kept apart from it.
vec4 power_of(vec4 base, vec4 exponent) {
  ivec4 twos = magnitude_bits(base) - 0x3f3504f3 >> 23;
  vec4 rest = logarithm_of(intBitsToFloat(magnitude_bits(base) - (twos << 23))) * 1.44269504;
  vec4 head = intBitsToFloat(floatBitsToInt(exponent) & 0xfffff000), rough = exponent * logarithm_of(base);
  vec4 whole = roundEven(rough * 1.44269504);
  precise vec4 fraction = (head * vec4(twos) - whole) + (exponent - head) * vec4(twos) + exponent * rest;
  ivec4 first = ivec4(whole) >> 1, second = ivec4(whole) - first;
  precise vec4 power = exp2(fraction) * intBitsToFloat(first + 127 << 23) * intBitsToFloat(second + 127 << 23);
  return choose_each(bvec4(ivec4(are_normal(base)) & ivec4(lessThan(magnitude_bits(rough), ivec4(0x42c80000)))), power, exp(rough));
}
//: exp_minus_one
vec4 exp_minus_one(vec4 x) {
  vec4 series = vec4(1.0);
  //% for term in range(8, 1, -1)
  series = 1.0 + series * x * (1.0 / {{term}}.0);
  //% endfor
  return choose_each(are_nan(x), x, choose_each(lessThan(abs(x), vec4(0.5)), x * series, exp(x) - 1.0));
}

// GLSL 4.3 has no 64-bit integers. A "long" is its two words, packed as the bits of a double, so
// that it moves like any other element. No floating-point arithmetic ever touches it.

//: low_words
uvec4 low_words(dvec4 a) {
  return uvec4(unpackDouble2x32(a.x).x, unpackDouble2x32(a.y).x, unpackDouble2x32(a.z).x, unpackDouble2x32(a.w).x);
}
//: high_words
uvec4 high_words(dvec4 a) {
  return uvec4(unpackDouble2x32(a.x).y, unpackDouble2x32(a.y).y, unpackDouble2x32(a.z).y, unpackDouble2x32(a.w).y);
}
//: long_of
dvec4 long_of(uvec4 low, uvec4 high) {
  return dvec4(
    packDouble2x32(uvec2(low.x, high.x)), packDouble2x32(uvec2(low.y, high.y)),
    packDouble2x32(uvec2(low.z, high.z)), packDouble2x32(uvec2(low.w, high.w)));
}
//: long_of_int
dvec4 long_of_int(ivec4 a) { return long_of(uvec4(a), uvec4(a >> 31)); }
//: long_is_zero
bvec4 long_is_zero(dvec4 a) { return equal(low_words(a) | high_words(a), uvec4(0u)); }
//: long_is_negative
bvec4 long_is_negative(dvec4 a, bool is_signed) {
  return bvec4(high_words(a) >> 31 & uint(is_signed));
}
//: long_add
dvec4 long_add(dvec4 a, dvec4 b) {
  uvec4 carry, low = uaddCarry(low_words(a), low_words(b), carry);
  return long_of(low, high_words(a) + high_words(b) + carry);
}
//: long_subtract
dvec4 long_subtract(dvec4 a, dvec4 b) {
  uvec4 borrow, low = usubBorrow(low_words(a), low_words(b), borrow);
  return long_of(low, high_words(a) - high_words(b) - borrow);
}
//: long_negated_where
dvec4 long_negated_where(bvec4 c, dvec4 a) { return choose_each(c, long_subtract(dvec4(0), a), a); }
//: long_abs
dvec4 long_abs(dvec4 a, bool is_signed) { return long_negated_where(long_is_negative(a, is_signed), a); }
//: long_multiply
// By halves of words, because umulExtended with a constant 1 crashes Mesa 22's compiler.
dvec4 long_multiply(dvec4 a, dvec4 b) {
  uvec4 x = low_words(a), y = low_words(b);
  uvec4 middle = (x >> 16) * (y & 0xffffu) + ((x & 0xffffu) * (y & 0xffffu) >> 16);
  uvec4 carry = (x & 0xffffu) * (y >> 16) + (middle & 0xffffu) >> 16;
  uvec4 high = (x >> 16) * (y >> 16) + (middle >> 16) + carry;
  return long_of(x * y, high + x * high_words(b) + high_words(a) * y);
}
//: long_less
bvec4 long_less(dvec4 a, dvec4 b, bool is_signed) {
  uvec4 x = high_words(a) ^ uint(is_signed) << 31, y = high_words(b) ^ uint(is_signed) << 31;
  return bvec4(uvec4(lessThan(x, y)) | uvec4(equal(x, y)) & uvec4(lessThan(low_words(a), low_words(b))));
}
//: long_max
dvec4 long_max(dvec4 a, dvec4 b, bool is_signed) { return choose_each(long_less(a, b, is_signed), b, a); }
//: long_min
dvec4 long_min(dvec4 a, dvec4 b, bool is_signed) { return choose_each(long_less(a, b, is_signed), a, b); }
//: long_divide
// Truncates, a bit a round. Division by zero gives all ones and leaves the dividend as remainder.
dvec4 long_divide(dvec4 a, dvec4 b, bool is_signed, out dvec4 remainder) {
  dvec4 quotient = long_abs(a, is_signed), divisor = long_abs(b, is_signed), rest = dvec4(0);
  for (int bit = 0; bit < 64; ++bit) {
    rest = long_add(long_add(rest, rest), long_of(high_words(quotient) >> 31, uvec4(0u)));
    bvec4 fits = not(long_less(rest, divisor, false));
    rest = choose_each(fits, long_subtract(rest, divisor), rest);
    quotient = long_add(long_add(quotient, quotient), long_of(uvec4(fits), uvec4(0u)));
  }
  remainder = long_negated_where(long_is_negative(a, is_signed), rest);
  bvec4 differ = notEqual(long_is_negative(a, is_signed), long_is_negative(b, is_signed));
  return choose_each(long_is_zero(b), quotient, long_negated_where(differ, quotient));
}
//: long_shift_count
uvec4 long_shift_count(dvec4 count) {
  return min(low_words(count) | min(high_words(count), 1u) << 6, 64u);
}
//: long_shift_right
// `fill` is the word that comes in from the left.
dvec4 long_shift_right(dvec4 a, dvec4 by, uvec4 fill) {
  uvec4 count = long_shift_count(by), bits = count & 31u;
  bvec4 within = lessThan(count, uvec4(32u)), beyond = equal(count, uvec4(64u));
  uvec4 low = choose_each(beyond, fill, choose_each(within, low_words(a), high_words(a)));
  uvec4 high = choose_each(within, high_words(a), fill);
  return long_of(low >> bits | high << 1 << 31u - bits, high >> bits | fill << 1 << 31u - bits);
}
