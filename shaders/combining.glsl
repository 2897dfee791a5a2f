// One step of a reduction. `signed` is given for 64-bit integers only.
//% macro combined(function, a, b, signed=false)
//% if signed
{{ {"sum": "long_add(%s, %s)", "prod": "long_multiply(%s, %s)"}.get(function, "long_" ~ function ~ "(%s, %s, " ~ signed ~ ")") % (a, b) -}}
//% else
{{ {"sum": "%s + %s", "prod": "%s * %s", "max": "max(%s, %s)", "min": "min(%s, %s)"}[function] % (a, b) -}}
//% endif
//% endmacro
