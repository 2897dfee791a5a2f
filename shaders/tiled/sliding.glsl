// One invocation slides down a few columns of one slice. Each row is fetched once, and added to
// the sums of all the output rows whose windows hold it.
//% from "tiled/parts.glsl" import add, locate_patch
//% set columns = range(patch.columns)
//% set oldest = patch.open_rows - 1
{{locate_patch(patch)}}
int next_tap = gid.z * {{patch.window.taps + 1}};
vec4 bias = {{tap()}};
//% for number in range(patch.window.taps)
vec4 tap{{number}} = {{tap()}};
//% endfor
//% for age in range(oldest)
vec4 {% for p in columns %}{{", " if p}}sum{{age}}_{{p}} = bias{% endfor %};
//% endfor
int turn = {{patch.first_turn}};
do {
  //% for age in range(oldest, -1, -1)
  {% for p in columns %}{{"vec4 " if age == oldest}}sum{{age}}_{{p}} = {{"sum%d_%d" % (age - 1, p) if age else "bias"}}; {% endfor %}
  //% endfor
  int top = corner.y + turn * {{patch.window.stride[0]}};
  //% for read in patch.reads()
  {
    ivec2 at = ivec2(corner.x + {{read.across}}, top + {{read.down}});
    vec4 texel = vec4(0.0);
    if ({{read.check}}) texel = $input_data_0[at.x, item * {{patch.source[1]}} + at.y, gid.z]$;
    //% for p, number in read.uses
    {{add("sum%d_%d" % (patch.age_of(number), p), "tap%d * texel" % number, sums)}}
    //% endfor
  }
  //% endfor
  int row = first.y + turn - {{oldest}};
  //% for p, checks in patch.places_in_row()
  if ({{checks | join(" && ")}}) $output_data_0[first.x + {{p}}, item * {{patch.target[1]}} + row, gid.z] = sum{{oldest}}_{{p}}$;
  //% endfor
} while (++turn < {{patch.first_turn + patch.turns}});
