{{/* The number that a quantity stands for. Takes a list of a value's name and the value. */}}
{{- define "motte.quantity" -}}
{{- $units := dict "" 1 "m" 0.001 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $text := toString (last .) -}}
{{- $number := regexFind "^([0-9]+\\.?[0-9]*|\\.[0-9]+)([eE][+-]?[0-9]+)?" $text -}}
{{- $unit := trimPrefix $number $text -}}
{{- if not (and $number (hasKey $units $unit)) -}}
  {{- fail (printf "%s is %s, which Kubernetes cannot read. Write memory as in 512Mi or 8Gi, and cores as in 2 or 500m." (first .) $text) -}}
{{- end -}}
{{ mulf $number (get $units $unit) }}
{{- end }}

{{- define "motte.serverMemoryMB" -}}
{{ divf (include "motte.quantity" (list "server.resources.limits.memory" .Values.server.resources.limits.memory)) 1048576 | int64 }}
{{- end }}
