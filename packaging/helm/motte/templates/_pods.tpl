{{/* What every pod has: no token for the API server, and no variables that name other Services. */}}
{{- define "motte.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
  - name: {{ . | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the values of `server` or `router`. */}}
{{- define "motte.placement" -}}
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") .nodeSelector | toJson }}
tolerations: {{ toJson .tolerations }}
{{- with .priorityClassName }}
priorityClassName: {{ . | quote }}
{{- end }}
{{- end }}

{{/* Takes a list of the top context and a component. */}}
{{- define "motte.spread" -}}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "motte.selector" . | nindent 8 }}
{{- end }}

{{- define "motte.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- define "motte.ordinaryUser" -}}
runAsNonRoot: true
runAsUser: 1000
runAsGroup: 1000
readOnlyRootFilesystem: true
{{- end }}

{{/* The Pod Security Standard `restricted`. */}}
{{- define "motte.restricted" -}}
{{ include "motte.ordinaryUser" . }}
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "motte.smallResources" -}}
resources:
  requests: {cpu: 1m, memory: 8Mi}
  limits: {memory: 128Mi}
{{- end }}
