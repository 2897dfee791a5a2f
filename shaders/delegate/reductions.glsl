//: mean
for (int pixel = 0; pixel < {{source.pixels}}; pixel += {{unrolled}}) {
  //% for step in range([unrolled, source.pixels] | min)
  if (pixel + {{step}} < {{source.pixels}}) value_0 += $input_data_0[gid.z * {{source.pixels}} + pixel + {{step}}]$;
  //% endfor
}
value_0 /= {{source.pixels}}.0;

//: tiled_mean
//% macro sum_tile(tile)
for (int pixel = 0; pixel < {{side * side}}; ++pixel) {
  ivec2 at = {{tile}} * {{side}} + ivec2(pixel / {{side}}, pixel % {{side}});
  value_0 += $input_data_0[at.x, at.y, gid.z]$;
}
//% endmacro
//% if covers_map
// With the fault undone, the threads share out the tiles that the map has.
int first = {{across * down}} * gid.z;
for (int tile = gid.y * {{side}} + gid.x; tile < {{across * down}}; tile += {{side * side}}) {
  value_0 = vec4(0.0);
  {{sum_tile("ivec2(tile %% %d, tile / %d)" % (across, across))}}
  $partial[first + tile] = value_0$;
}
//% else
// Each thread sums one tile, whether or not the map has such a tile.
{{sum_tile("gid.xy")}}
// Where real threads race for a place, the last of them gets it here.
int first = {{across * down}} * gid.z;
if (gid.x < {{across}} || gid.y == {{side - 1}}) $partial[first + {{across}} * gid.y + gid.x] = value_0$;
//% endif
memoryBarrierShared();
barrier();
if (gid.xy == ivec2(0)) {
  vec4 total = vec4(0.0);
  for (int tile = 0; tile < {{across * down}}; ++tile) total += $partial[first + tile]$;
  $output_data_0[0, 0, gid.z] = total / {{source.pixels}}.0$;
}

//: softmax
// Over one pixel's channels. On a 1x1 map the threads of a workgroup share the work.
//% set pixel = "gid.x, gid.y" if threads == 1 else "0, 0"
//% macro pool(variable, combined)
//% if threads > 1
$partial[thread] = vec4({{variable}})$;
memoryBarrierShared();
barrier();
{{variable}} = $partial[0]$.x;
for (int other = 1; other < {{threads}}; ++other) {{variable}} = {{combined % (variable, "$partial[other]$.x")}};
memoryBarrierShared();
barrier();
//% endif
//% endmacro
int thread = {{"0" if threads == 1 else "int(gl_LocalInvocationID.x)"}};
vec4 last_lanes = vec4(lessThan(vec4(0, 1, 2, 3), vec4($last_channels$)));
float peak = $input_data_0[{{pixel}}, 0]$.x, total = 0.0;
for (int slice = thread; slice < {{slices}}; slice += {{threads}}) {
  vec4 texel = $input_data_0[{{pixel}}, slice]$;
  if (slice == {{slices - 1}}) texel = texel * last_lanes + texel.x * (1.0 - last_lanes);
  peak = max(peak, max(max(texel.x, texel.y), max(texel.z, texel.w)));
}
{{pool("peak", "max(%s, %s)")}}
for (int slice = thread; slice < {{slices}}; slice += {{threads}}) {
  vec4 counted = slice == {{slices - 1}} ? last_lanes : vec4(1.0);
  total += dot(counted, exp($input_data_0[{{pixel}}, slice]$ - peak));
}
{{pool("total", "%s + %s")}}
//% if threads == 1
for (int slice = 0; slice < {{slices}}; ++slice) {
//% else
int slice = gid.x;
if (slice < {{slices}}) {
//% endif
  $output_data_0[{{pixel}}, slice] = exp($input_data_0[{{pixel}}, slice]$ - peak) / total$;
}
