// A depthwise convolution and the pointwise one after it. What lies between them is never stored.
//% from "tiled/parts.glsl" import accumulate, depthwise, locate_patch, repeat, start_sums, store_patch
{{locate_patch(patch)}}
int next = gid.z * {{weights_per_group}}, next_tap = 0;
{{start_sums(patch.pixels, tile.slices, weight)}}
//% call repeat("slice", patch.source[3] // 4, false)
{{depthwise(patch, "slice", "texel", tap, sums)}}
  //% for p in range(patch.pixels) if between
  {
    vec4 value_0 = texel{{p}};
    {{between}}
    texel{{p}} = value_0;
  }
  //% endfor
{{accumulate(patch.pixels, tile.slices, 4, weight, sums)}}
//% endcall
//% for slice, slice_check in slices
{{store_patch(patch, slice, slice_check, "sum%%d_%d" % loop.index0)}}
//% endfor
