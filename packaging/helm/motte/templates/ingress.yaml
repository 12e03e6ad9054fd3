{{- if .Values.ingress.enabled -}}
{{- /* One wildcard covers api.DOMAIN and the name of every sandbox's every port. */ -}}
{{- $host := printf "*.%s" .Values.domain | quote -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "motte.name" . }}
  labels: {{- include "motte.labels" (list . "router") | nindent 4 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  tls:
    - hosts: [{{ $host }}]
      {{- with .Values.tlsSecret }}
      secretName: {{ . | quote }}
      {{- end }}
  rules:
    - host: {{ $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "motte.name" . }}, port: {number: {{ int .Values.service.port }}}}
{{- end }}
