// The `gid` of an `invocation`, when all are numbered in one row.
//% macro place_of(workload)
ivec3(invocation % {{workload[0]}}u, invocation / {{workload[0]}}u % {{workload[1]}}u, invocation / {{workload[0] * workload[1]}}u){{"" -}}
//% endmacro
