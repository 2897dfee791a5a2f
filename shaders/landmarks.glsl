//: to_matrix
int subset[{{subset | length}}] = int[]({{subset | join(", ")}});
vec2 axis = ({{point(right)}} - {{point(left)}}) * $multiplier$;
float angle = $target_rotation$ - ({{no_slope}} ? 0.0 : angle_of(axis.yyyy, axis.xxxx).x);
float sine = sine_of(vec4(angle), 0).x, cosine = sine_of(vec4(angle), 1).x;
mat2 turn = mat2(cosine, sine, -sine, cosine);
vec2 low = vec2(3e38), high = -low;
for (int i = 0; i < subset.length(); ++i) {
  vec2 upright = turn * {{point("subset[i]")}} * $multiplier$;
  low = min(low, upright);
  high = max(high, upright);
}
vec2 pixel = (high - low) * $scale$ / $crop$;
mat2 linear = transpose(turn) * mat2(pixel.x, 0.0, 0.0, pixel.y);
vec2 shift = (low + high) * turn / 2.0 - linear * $crop$ / 2.0;
$output_data_0[0, 0, 0] = vec4(linear[0].x, linear[1].x, 0.0, shift.x)$;
$output_data_0[1, 0, 0] = vec4(linear[0].y, linear[1].y, 0.0, shift.y)$;
$output_data_0[2, 0, 0] = vec4(0.0, 0.0, 1.0, 0.0)$;
$output_data_0[3, 0, 0] = vec4(0.0, 0.0, 0.0, 1.0)$;

//: transform
vec4 to_x = {{matrix[0]}}, to_y = {{matrix[1]}};
//% for lane in lanes
{
  int element = (gid.y * {{layout.width}} + gid.x) * {{layout.channels}} + 4 * gid.z + {{lane}};
  element = min(element, {{last}});
  int landmark = element / {{dimensions}}, part = element % {{dimensions}};
  vec4 point = vec4({{point("landmark")}}, 0.0, 1.0);
  value_0[{{lane}}] = part == 2 ? {{texel}}[{{lane}}] : dot(part == 0 ? to_x : to_y, point);
}
//% endfor
