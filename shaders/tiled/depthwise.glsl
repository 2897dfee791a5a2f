// One invocation computes a patch of pixels in one slice.
//% from "tiled/parts.glsl" import depthwise, locate_patch, store_patch
{{locate_patch(patch)}}
int next_tap = gid.z * {{patch.window.taps + 1}};
{{depthwise(patch, "gid.z", "sum", tap, sums)}}
{{store_patch(patch, "gid.z", "", "sum%d")}}
