// `signed` is given for 64-bit integers only.
//% macro combined(a, b)
//% if signed
{{ {"sum": "long_add(%s, %s)", "prod": "long_multiply(%s, %s)"}.get(function, "long_" ~ function ~ "(%s, %s, " ~ signed ~ ")") % (a, b) -}}
//% else
{{ {"sum": "%s + %s", "prod": "%s * %s", "max": "max(%s, %s)", "min": "min(%s, %s)"}[function] % (a, b) -}}
//% endif
//% endmacro
// Each output element covers up to {{chunk}} steps, starting with `first`.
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
    total = {{combined("total", "texel")}};
  }
  //% endfor
  } while ((next += {{steps_per_turn}}) < end);
  //% if lane is none
  value_0 = total;
  //% else
  total = {{combined("total", "total.zwzw")}};
  value_0[{{lane}}] = ({{combined("total", "total.yyyy")}}).x;
  //% endif
}
//% endfor
