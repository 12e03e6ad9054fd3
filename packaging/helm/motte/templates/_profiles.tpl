{{- define "motte.seccompProfile" -}}
{{- $calls := .Files.Get "files/syscalls.yaml" | fromYaml -}}
{{- $names := concat (splitList " " $calls.ordinary) $calls.always (get $calls .Values.boundary | default list) -}}
{{- if contains "\"nested\":true" (toJson .Values.policies) -}}
  {{- $names = concat $names $calls.nested -}}
{{- end -}}
{{- $rules := list (dict "action" "SCMP_ACT_ALLOW" "names" (uniq $names)) -}}
{{- range $calls.socketFamilies -}}
  {{- $family := dict "index" 0 "op" "SCMP_CMP_EQ" "value" . -}}
  {{- $rules = append $rules (dict "action" "SCMP_ACT_ALLOW" "names" (list "socket") "args" (list $family)) -}}
{{- end -}}
{{ dict "defaultAction" "SCMP_ACT_ERRNO" "defaultErrnoRet" 38 "syscalls" $rules | toJson }}
{{- end }}

{{/* A profile is named after its content, so that no upgrade or other release changes one that is in use. */}}
{{- define "motte.seccompName" -}}
{{ include "motte.seccompProfile" . | sha256sum | trunc 16 }}.json
{{- end }}

{{- define "motte.appArmorName" -}}
motte-pod-{{ .Files.Get "files/apparmor" | sha256sum | trunc 16 }}
{{- end }}
