// Greedy non-maximum suppression of the row gid.x. Slot 0 is the count of kept boxes, less one.
for (int slot = 1; slot <= {{slots}}; ++slot) $output_data_0[slot, gid.x, 0] = $input_data_3[slot, gid.x, 0]$$;
int kept = $input_data_3[0, gid.x, 0]$.x + 1, first = $setting[0, 0, 0]$.x;
for (int next = first; next < min(first + {{length}}, {{candidates}}) && kept < {{slots}}; ++next) {
  float score = $input_data_1[gid.x, 0, next >> 2]$[next & 3];
  if (score < {{least_score}}) break;
  int index = $input_data_2[gid.x, 0, next >> 2]$[next & 3];
  vec4 box = $input_data_0[index, 0, 0]$;
  float area = (box.z - box.x) * (box.w - box.y);
  bool survives = !are_nan(vec4(score)).x;
  for (int slot = 1; slot <= kept && survives; ++slot) {
    vec4 other = $input_data_0[$output_data_0[slot, gid.x, 0]$.x, 0, 0]$;
    float other_area = (other.z - other.x) * (other.w - other.y);
    vec2 sides = max(min(box.zw, other.zw) - max(box.xy, other.xy), 0.0);
    float shared_area = sides.x * sides.y;
    float overlap = rounded_quotient(vec4(shared_area), vec4(area + other_area - shared_area)).x;
    survives = !(min(area, other_area) > 0.0 && overlap > {{most_overlap}});
  }
  if (survives) {
    ++kept;
    $output_data_0[kept, gid.x, 0] = ivec4(index)$;
  }
}
$output_data_0[0, gid.x, 0] = ivec4(kept - 1)$;
