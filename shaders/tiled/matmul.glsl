// One invocation computes a few rows of a few slices. A tile over the edge repeats the last ones.
// If `is_swapped`, the slices of the right operand run down its columns.
//% from "tiled/parts.glsl" import add, repeat
//% set rows = range(tile.columns)
//% for p in rows
int row{{p}} = min(gid.x * {{tile.columns}} + {{p}}, {{layout.width - 1}});
{{T}} sum{{p}}_0 = {{T}}(0){% for s in range(1, tile.slices) %}, sum{{p}}_{{s}} = sum{{p}}_0{% endfor %};
//% endfor

//% macro add_slice(slice, lanes)
//% for p in rows
{{T}} texel{{p}} = {{left("row%d" % p, slice)}};
//% endfor
//% for column, _ in slices
//% set s = loop.index0
//% for c in range(4) if is_swapped
{{T}} column{{s}}_{{c}} = {{right("min(4 * (%s) + %d, %d)" % (column, c, layout.channels - 1), slice)}};
//% endfor
//% for lane in range(lanes)
{
  //% if is_swapped
  {{T}} w = {{T}}({% for c in range(4) %}{{", " if c}}column{{s}}_{{c}}[{{lane}}]{% endfor %});
  //% else
  {{T}} w = {{right("4 * %s + %d" % (slice, lane), "min(%s, %d)" % (column, layout.slices - 1))}};
  //% endif
  {% for p in rows %}{{add("sum%d_%d" % (p, s), "w * texel%d[%d]" % (p, lane), sums)}} {% endfor %}
}
//% endfor
//% endfor
//% endmacro
//% call repeat("slice", depth // 4, false)
{{add_slice("slice", 4)}}
//% endcall
//% if depth % 4
// The last slice is taken lane by lane, because spare lanes may hold anything.
{{add_slice(depth // 4, depth % 4)}}
//% endif

//% if is_function
value_0 = sum0_0;
//% else
//% for slice, slice_check in slices
//% set s = loop.index0
//% for p in rows
//% set checks = (["gid.x * %d + %d == row%d" % (tile.columns, p, p)] if layout.width % tile.columns else []) + ([slice_check] if slice_check else [])
{{"if (%s) " % (checks | join(" && ")) if checks}}$output_data_0[{{place("row%d" % p, slice) | join(", ")}}] = sum{{p}}_{{s}}$;
//% endfor
//% endfor
//% endif
