{{- range list "server" "router" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "motte.name" $ }}-{{ . }}
  labels: {{- include "motte.labels" (list $ .) | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "motte.selector" (list $ .) | nindent 6 }}
{{- end }}
