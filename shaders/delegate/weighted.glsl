// Weights come by output slice, tap, input slice and input lane; each texel holds four outputs.

// Adds four dot products. In fp16 the texel, each product and each partial sum are rounded.
//% macro fetch(index)
//% for lane in "xyzw"
vec4 weight_{{lane}} = $weights[4 * ({{index}}) + {{loop.index0}}]$;
//% endfor
//% endmacro
//% macro accumulate(sum, texel, half)
{
  vec4 texel = {{half(texel)}};
  vec4 products = {{half("weight_w * texel.w")}};
  //% for lane in "zyx"
  products = {{half("products + " + half("weight_%s * texel.%s" % (lane, lane)))}};
  //% endfor
  {{sum}} += products;
}
//% endmacro

// Opens a loop over the taps that lie inside the map.
//% macro each_tap(window, source)
for (int tap = 0; tap < {{window.taps}}; ++tap) {
  ivec2 at = ivec2(tap % {{window.size[1]}}, tap / {{window.size[1]}}) * ivec2{{window.dilation[::-1]}};
  at += gid.xy * ivec2{{window.stride[::-1]}} - ivec2{{window.before[::-1]}};
  if (any(greaterThanEqual(uvec2(at), uvec2{{source.grid[:2]}}))) continue;
//% endmacro

//: convolution
//% from "delegate/weighted.glsl" import accumulate, each_tap, fetch
{{each_tap(window, source)}}
  for (int slice = 0; slice < {{source.slices}}; ++slice) {
    {{fetch("(gid.z * %d + tap) * %d + slice" % (window.taps, source.slices))}}
    {{accumulate("value_0", "$input_data_0[at.x, at.y, slice]$", half)}}
  }
}
{{"value_0 += $bias[gid.z]$;" if has_bias}}

//: depthwise
//% from "delegate/weighted.glsl" import each_tap
//% set texel = "$input_data_0[at.x, at.y, gid.z]$" if source.channels == target.channels else "$input_data_0[at.x, at.y, 0]$.xxxx"
// In fp16, Mesa rounds the product only where a multiplier spreads one lane over several.
//% set rounded = half if source.channels != target.channels else "{}".format
{{each_tap(window, source)}}
  value_0 += {{rounded("%s * $weights[gid.z * %d + tap]$" % (rounded(texel), window.taps))}};
}
{{"value_0 += $bias[gid.z]$;" if has_bias}}

//: transposed
//% from "delegate/weighted.glsl" import accumulate, fetch
for (int tap = {{window.taps - 1}}; tap >= 0; --tap) {
  ivec2 reach = gid.xy + ivec2{{window.before[::-1]}} - ivec2(tap % {{window.size[1]}}, tap / {{window.size[1]}});
  ivec2 at = max(reach, 0) / ivec2{{window.stride[::-1]}};
  if (at * ivec2{{window.stride[::-1]}} != reach || any(greaterThanEqual(at, ivec2{{source.grid[:2]}}))) continue;
  for (int slice = 0; slice < {{source.slices}}; ++slice) {
    {{fetch("(gid.z * %d + tap) * %d + slice" % (window.taps, source.slices))}}
    {{accumulate("value_0", "$input_data_0[at.x, at.y, slice]$", half)}}
  }
}
{{"value_0 += $bias[gid.z]$;" if has_bias}}

//: pointwise
//% from "delegate/weighted.glsl" import accumulate, fetch
//% for p in range(pixels)
vec4 sum{{p}} = vec4(0.0);
//% endfor
for (int slice = 0; slice < {{source.slices}}; ++slice) {
  {{fetch("gid.z * %d + slice" % weight_slices)}}
  //% for p in range(pixels)
  {{accumulate("sum%d" % p, "$input_data_0[gid.x * %d + %d, gid.y, slice]$" % (pixels, p), half)}}
  //% endfor
}
//% for p in range(pixels)
{{"sum%d += $bias[gid.z]$;" % p if has_bias}}
//% if pixels > 1
$inplace_update:sum{{p}}$
$output_data_0[gid.x * {{pixels}} + {{p}}, gid.y, gid.z] = sum{{p}}$;
//% else
value_0 = sum0;
//% endif
//% endfor

//: fully_connected
//% from "delegate/weighted.glsl" import accumulate, fetch
for (int slice = gid.y; slice < {{source.slices}}; slice += {{threads}}) {
  {{fetch("gid.x * %d + slice" % source.slices)}}
  {{accumulate("value_0", "$input_data_0[0, 0, slice]$", half)}}
}
int first = int(gl_LocalInvocationID.x) * {{threads}};
$partial[first + gid.y] = value_0$;
memoryBarrierShared();
barrier();
if (gid.y == 0 && gid.x < {{target.slices}}) {
  //% for thread in range(1, threads)
  value_0 += $partial[first + {{thread}}]$;
  //% endfor
  {{"value_0 += $bias[gid.x]$;" if has_bias}}
  $output_data_0[0, 0, gid.x] = value_0$;
}
