{{/* Short enough for the suffixes that Kubernetes adds to a StatefulSet's name. */}}
{{- define "motte.name" -}}
{{ ternary .Release.Name (printf "%s-motte" .Release.Name) (contains "motte" .Release.Name) }}
{{- end }}

{{/* These two take a list of the top context and a component. */}}
{{- define "motte.selector" -}}
app.kubernetes.io/name: motte
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "motte.labels" -}}
{{ include "motte.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "motte.serviceHost" -}}
{{ include "motte.name" . }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "motte.routersHaveTLS" -}}
{{ if and .Values.tlsSecret (not .Values.ingress.enabled) }}true{{ end }}
{{- end }}

{{- define "motte.hasSharedStore" -}}
{{ if or .Values.shared.claim .Values.shared.rclone }}true{{ end }}
{{- end }}

{{/* The domain as clients write it. */}}
{{- define "motte.domain" -}}
{{- $port := int .Values.service.port -}}
{{- if not .Values.domain -}}
{{ include "motte.serviceHost" . }}:{{ $port }}
{{- else if or .Values.ingress.enabled (eq $port 443) -}}
{{ .Values.domain }}
{{- else -}}
{{ .Values.domain }}:{{ $port }}
{{- end }}
{{- end }}
