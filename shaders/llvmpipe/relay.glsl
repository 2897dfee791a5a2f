// One shader that runs several dispatches, its tasks, in order. Each workgroup is one vector of the
// renderer, and takes chunks of a task's invocations until none is left.

//: header
#version 430
#extension GL_ARB_shader_ballot : require
layout(local_size_x = {{lanes}}) in;
// A task's counter counts the chunks that were asked for, and from bit 16 those that are finished.
layout(std430, binding = 0) coherent buffer counter_block { int overrun, counters[]; };
// The first task's number; then for each block its rounds, and where its tasks' buffers start.
layout(binding = 0) uniform isamplerBuffer schedule;
ivec4 {% for row in range(rows) %}{{", " if row}}starts{{row}}{% endfor %};

//: reader
//% if is_image
layout(binding = {{slot}}, {{"rgba16f" if half else "rgba32ui"}}) coherent readonly uniform {{"" if half else "u"}}imageBuffer {{name}};
//% else
layout(binding = {{slot}}) uniform {{"" if half else "u"}}samplerBuffer {{name}};
//% endif

//: writer
layout(std430, binding = {{slot}}) coherent buffer {{name}}_block { {{"uvec2" if half else "dvec2"}} {{name}}[]; };
//% if half
void write_{{name}}(int i, vec4 value) { {{name}}[i] = uvec2(packHalf2x16(value.xy), packHalf2x16(value.zw)); }
//% else
void write_{{name}}(int i, uvec4 bits) { {{name}}[i] = dvec2(packDouble2x32(bits.xy), packDouble2x32(bits.zw)); }
//% endif

//: main
//% macro run(task)
// A workgroup waits only for chunks that another is working on, and gives up when it has waited too
// long. Whoever finishes the last chunk goes on, so the work gets done in any order of threads.
{
  int request = int(is_ready), taken = 0;
  do {
    int counter = 0;
    memoryBarrier();
    if (gl_LocalInvocationIndex == 0u) counter = atomicAdd(counters[task], request);
    counter = readFirstInvocationARB(counter);
    memoryBarrier();
    is_ready = counter + request >> 16 == {{task.chunks}};
    int chunk = counter & 0xffff;
    request = request != 0 && chunk < {{task.chunks}} ? 0x10001 : 0;
    //% if task.chunks > 2
    // Two workgroups start from opposite ends, so each mostly reads what it has stored itself.
    if (gl_NumWorkGroups.x == 2u) chunk = gl_WorkGroupID.x == 0u ? taken : {{task.chunks - 1}} - taken;
    ++taken;
    //% endif
    if (request != 0) {
      // The counter is never negative. Depending on it keeps every read after the wait.
      //% for row in range(task.rows)
      starts{{row}} = texelFetch(schedule, place + {{row}} + (counter >> 31));
      //% endfor
      uint next = uint(chunk * {{task.chunk_size}});
      //% if task.chunk_size > lanes
      uint end = min(next + {{task.chunk_size}}u, {{task.invocations}}u);
      do {
      //% endif
      // Lanes past the end repeat the last invocation.
      uint invocation = min(next + gl_LocalInvocationIndex, {{task.invocations - 1}}u);
      {{names[task]}}({{place_of(task.dispatch.shader.workload)}});
      //% if task.chunk_size > lanes
      } while ((next += {{lanes}}u) < end);
      //% endif
    } else {
      wait_left -= {{task.idle_iterations}};
    }
  } while (request != 0 || !is_ready && wait_left > 0);
  ++task;
  place += {{task.rows}};
}
//% endmacro
//% from "generator/numbering.glsl" import place_of
void main() {
int task = texelFetch(schedule, 0).x, place = 1, wait_left = {{max_wait}};
bool is_ready = true;
//% for block in blocks
//% if block.is_loop
{
int rounds = texelFetch(schedule, place++).x;
do {
//% endif
//% for task in block.rounds[0]
{{run(task)}}
//% endfor
//% if block.is_loop
} while (--rounds > 0);
}
//% endif
//% endfor
// A short loop that ends early shows that the driver has stopped looping. Two turns would not do,
// since the compiler counts one ahead.
int turns = 0;
do ++turns; while (turns < 8 + (task >> 31));
if (turns < 8 || gl_SubGroupSizeARB != {{lanes}}u) overrun = 1;
}
