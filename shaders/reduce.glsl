// Each output element covers up to {{chunk}} steps, starting with `first`.
//% from "combining.glsl" import combined
//% for lane in lanes
{
  int channel = min(4 * gid.z + {{lane or 0}}, {{channels - 1}});
  int first = {{part}} * {{chunk}};
  {{T}} total = {{T}}({{identity}});
  int next = first, end = min(first + {{chunk}}, {{steps}});
  do {
  //% for i in range(steps_per_turn)
  {{"if (next + %d < end) " % i if is_ragged}}{
    int step = next + {{i}};
    {{T}} texel = {{texel}};
    //% for spare in spare_lanes
    if ({{is_last_slice}}) texel[{{spare}}] = {{identity}};
    //% endfor
    total = {{combined(function, "total", "texel", signed)}};
  }
  //% endfor
  } while ((next += {{steps_per_turn}}) < end);
  //% if lane is none
  value_0 = total;
  //% else
  total = {{combined(function, "total", "total.zwzw", signed)}};
  value_0[{{lane}}] = ({{combined(function, "total", "total.yyyy", signed)}}).x;
  //% endif
}
//% endfor
