// One invocation computes a few pixels of a few slices, so each fetch serves many products.
//% from "window.glsl" import corner, inside
//% from "tiled/parts.glsl" import accumulate, repeat, start_sums
//% set pixels = range(tile.columns)
//% set always = layout.pixels % tile.columns or tile.columns
int next = gid.z * {{weights_per_group}};
int first = gid.x * {{tile.columns}};
//% for p in pixels
//% if is_function
ivec2 at0 = gid.xy;
//% else
uint pixel{{p}} = {{"min(first + %d, %d)" % (p, layout.pixels - 1) if p >= always else "first + %d" % p}};
ivec2 at{{p}} = ivec2(pixel{{p}} % {{layout.width}}u, pixel{{p}} / {{layout.width}}u);
//% endif
//% if not window.is_pointwise
ivec3 corner{{p}} = {{corner(window, input, output, "at%d.x" % p, "at%d.y" % p)}};
//% endif
//% endfor
{{start_sums(tile.columns, tile.slices, weight)}}

//% macro add_slice(slice, lanes)
//% for p in pixels
//% if window.is_pointwise
vec4 texel{{p}} = $input_data_0[at{{p}}.x, at{{p}}.y, {{slice}}]$;
//% else
vec4 texel{{p}} = vec4(0.0);
if (inside{{p}}) texel{{p}} = $input_data_0[tap{{p}}.x, corner{{p}}.z + tap{{p}}.y, {{slice}}]$;
//% endif
//% endfor
{{accumulate(tile.columns, tile.slices, lanes, weight, sums)}}
//% endmacro

//% call repeat("tap", window.taps, tile.literals)
  //% if not window.is_pointwise
  ivec2 offset = ivec2(uint(tap) % {{window.size[1]}}u, uint(tap) / {{window.size[1]}}u) * ivec2{{window.dilation[::-1]}};
  //% for p in pixels
  ivec2 tap{{p}} = corner{{p}}.xy + offset;
  bool inside{{p}} = {{inside(window, input, "tap%d" % p)}};
  //% endfor
  //% endif
  //% call repeat("slice", depth // 4, tile.literals)
{{add_slice("slice", 4)}}
  //% endcall
  //% if depth % 4
  // The last slice is taken lane by lane, because spare lanes may hold anything.
{{add_slice(depth // 4, depth % 4)}}
  //% endif
//% endcall

//% if is_function
value_0 = sum0_0;
//% else
//% for slice, slice_check in slices
//% set s = loop.index0
//% for p in pixels
//% set checks = (["first + %d < %d" % (p, layout.pixels)] if p >= always else []) + ([slice_check] if slice_check else [])
{{"if (%s) " % (checks | join(" && ")) if checks}}$output_data_0[at{{p}}.x, at{{p}}.y, {{slice}}] = sum{{p}}_{{s}}$;
//% endfor
//% endfor
//% endif
