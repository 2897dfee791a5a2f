// Macros that the tiled kernels are made of. `weight()` gives the next weights in their order: as
// a fetch, or as a literal.

// Literals cannot be indexed, so with them a loop is written out.
//% macro repeat(name, count, unrolled)
//% if unrolled or count == 1
//% for i in range(count)
{
  const int {{name}} = {{i}};
{{caller()}}
}
//% endfor
//% elif count
{
int {{name}} = 0;
do {
{{caller()}}
} while (++{{name}} < {{count}});
}
//% endif
//% endmacro

//% macro start_sums(pixels, slices, weight)
//% for s in range(slices)
vec4 sum0_{{s}} = {{weight()}}{% for p in range(1, pixels) %}, sum{{p}}_{{s}} = sum0_{{s}}{% endfor %};
//% endfor
//% endmacro

// Adds a product to a sum, which may be kept in half floats.
//% macro add(sum, product, sums)
{{"%s += %s;" % (sum, product) if sums.name == "FLOATS" else "%s = to_half(%s + %s);" % (sum, sum, product)}}
//%- endmacro

// Adds one input slice, held in texel0, texel1, ..., to every sum.
//% macro accumulate(pixels, slices, lanes, weight, sums)
//% for s in range(slices)
//% for lane in "xyzw"[:lanes]
vec4 w{{s}}{{lane}} = {{weight()}};
//% endfor
//% endfor
//% for s in range(slices)
//% for p in range(pixels)
//% set products = []
//% for lane in "xyzw"[:lanes]
//% set _ = products.append("w%d%s * texel%d.%s" % (s, lane, p, lane))
//% endfor
//% for product in (products if sums.name == "HALVES" else [products | join(" + ")])
{{add("sum%d_%d" % (p, s), product, sums)}}
//% endfor
//% endfor
//% endfor
//% endmacro

// Where a patch of output pixels starts, and where its windows start in the input.
//% macro locate_patch(patch)
//% set window = patch.window
int item = gid.y / {{patch.down}};
ivec2 first = ivec2(gid.x * {{patch.columns}}, gid.y % {{patch.down}} * {{patch.rows}});
ivec2 corner = first * ivec2{{window.stride[::-1]}} - ivec2{{window.before[::-1]}};
//% endmacro

// The depthwise results of a patch in one slice. Its windows share their texels and weights.
//% macro depthwise(patch, slice, result, weight, sums)
vec4 {{result}}0 = {{weight()}}{% for p in range(1, patch.pixels) %}, {{result}}{{p}} = {{result}}0{% endfor %};
//% call repeat("row", patch.window.size[0] // patch.span, false)
  int top = corner.y + row * {{patch.window.dilation[0]}};
  //% for tap in range(patch.span * patch.window.size[1])
  vec4 tap{{tap}} = {{weight()}};
  //% endfor
  //% for read in patch.reads()
  {
    ivec2 at = ivec2(corner.x + {{read.across}}, top + {{read.down}});
    vec4 texel = vec4(0.0);
    {{"if (%s) " % read.check if read.check}}texel = $input_data_0[at.x, item * {{patch.source[1]}} + at.y, {{slice}}]$;
    {% for p, tap in read.uses %}{{add(result ~ p, "tap%d * texel" % tap, sums)}} {% endfor %}
  }
  //% endfor
//% endcall
//% endmacro

//% macro store_patch(patch, slice, slice_check, value)
//% for p, across, down, checks in patch.places()
//% set all = checks + ([slice_check] if slice_check else [])
{{"if (%s) " % (all | join(" && ")) if all}}$output_data_0[first.x + {{across}}, item * {{patch.target[1]}} + first.y + {{down}}, {{slice}}] = {{value % p}}$;
//% endfor
//% endmacro
