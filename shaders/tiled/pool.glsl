// One invocation pools a patch of pixels in one slice. Their windows share their texels.
//% from "tiled/parts.glsl" import locate_patch, repeat, store_patch
//% set window = patch.window
{{locate_patch(patch)}}
vec4 result0 = vec4({{lowest if function == "max" else "0.0"}}){% for p in range(1, patch.pixels) %}, result{{p}} = result0{% endfor %};
//% call repeat("row", patch.turns, false)
  //% for read in patch.reads()
  {
    ivec2 at = corner + ivec2({{read.across}}, row + {{read.down}});
    {{"if (%s) " % read.check if read.check}}{
      vec4 texel = $input_data_0[at.x, item * {{patch.source[1]}} + at.y, gid.z]$;
      {% for p, _ in read.uses %}result{{p}} {{"= max(result%d, texel)" % p if function == "max" else "+= texel"}}; {% endfor %}
    }
  }
  //% endfor
//% endcall
//% for p, across, down, _ in patch.places() if function == "mean"
{
  // Padding does not count.
  ivec2 from = corner + ivec2({{across * window.stride[1]}}, {{down * window.stride[0]}});
  ivec2 sides = min(from + ivec2{{window.size[::-1]}}, ivec2({{patch.source[2]}}, {{patch.source[1]}})) - max(from, 0);
  result{{p}} /= float(sides.x * sides.y);
}
//% endfor
{{store_patch(patch, "gid.z", "", "result%d")}}
