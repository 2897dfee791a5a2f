// One invocation passes over a row once for each round of totals, and once more to store it.
//% from "combining.glsl" import combined
//% macro compute(terms)
//% for term in terms
vec4 {{term.name}}; { vec4 value_0;
{{term.code}}
{{term.name}} = value_0; }
//% endfor
//% endmacro
int slice;
//% for pass in passes
{{compute(pass.per_row)}}
//% for total in pass.totals
vec4 {{total.name}} = vec4({{total.identity}});
//% endfor
slice = 0;
do {
  //% for read in pass.reads
  {{read}}
  //% endfor
{{compute(pass.per_slice)}}
  //% for total in pass.totals
  {
    vec4 texel = {{total.operand}};
    //% for spare in spare_lanes
    if (slice == {{slices - 1}}) texel[{{spare}}] = {{total.identity}};
    //% endfor
    {{total.name}} = {{combined(total.function, total.name, "texel")}};
  }
  //% else
  $output_data_0[gid.x, gid.y, slice] = {{result}}$;
  //% endfor
} while (++slice < {{slices}});
//% for total in pass.totals
{{total.name}} = {{combined(total.function, total.name, total.name ~ ".zwzw")}};
{{total.name}} = ({{combined(total.function, total.name, total.name ~ ".yyyy")}}).xxxx;
//% endfor
//% endfor
