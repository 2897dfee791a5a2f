// One invocation holds a few whole rows, so each element is fetched and exponentiated once.
//% for p in range(tile.columns)
{
  // A tile over the edge repeats the last row.
  uint pixel = uint(min(gid.x * {{tile.columns}} + {{p}}, {{layout.pixels - 1}}));
  ivec2 at = ivec2(pixel % {{layout.width}}u, pixel / {{layout.width}}u);
  //% for used in lanes
  vec4 logits{{loop.index0}} = $input_data_0[at.x, at.y, {{loop.index0}}]$ * {{beta}};
  //% endfor
  float largest = logits0.x, total = 0.0;
  //% for used in lanes
  //% set s = loop.index0
  {% for lane in used %}largest = max(largest, logits{{s}}.{{lane}}); {% endfor %}
  //% endfor
  //% for used in lanes
  //% set s = loop.index0
  logits{{s}} -= largest;
  vec4 powers{{s}} = exp(logits{{s}});
  total += {% for lane in used %}{{" + " if not loop.first}}powers{{s}}.{{lane}}{% endfor %};
  //% endfor
  //% for s in range(layout.slices)
  $output_data_0[at.x, at.y, {{s}}] = {{("logits%d - log(total)" if logarithm else "powers%d / total") % s}}$;
  //% endfor
}
//% endfor
