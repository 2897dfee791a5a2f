// Once a driver has stopped looping, it ends this short loop early too. Two turns would not do,
// since the compiler counts one ahead.
layout(std430, binding = {{slot}}) buffer loop_watch_block { int loops_were_cut; };
void main() {
  {{watched}}();
  int turns = 0;
  do ++turns; while (turns < 8 + int(gl_NumWorkGroups.z >> 31));
  if (turns < 8) loops_were_cut = 1;
}
