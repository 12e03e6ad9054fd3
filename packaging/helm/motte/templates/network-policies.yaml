{{- if .Values.networkPolicy.enabled -}}
{{- $policy := .Values.networkPolicy -}}
{{- $dns := dict "to" $policy.dns "ports" (list (dict "protocol" "UDP" "port" 53) (dict "protocol" "TCP" "port" 53)) -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "motte.name" . }}-server
  labels: {{- include "motte.labels" (list . "server") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "motte.selector" (list . "server") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: 7380}]
      from:
        - podSelector:
            matchLabels: {{- include "motte.selector" (list . "router") | nindent 14 }}
        {{- range $policy.monitors }}
        - {{ toJson . }}
        {{- end }}
  egress:
    - {{ toJson $dns }}
    {{- if $policy.internet }}
    # Not the private, shared and link-local ranges, where pods, nodes and metadata services are.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.0.0.0/24,
                     192.168.0.0/16, 198.18.0.0/15, 240.0.0.0/4]
        - ipBlock:
            cidr: 2000::/3
    {{- end }}
    {{- range $policy.egress }}
    - {{ toJson . }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "motte.name" . }}-router
  labels: {{- include "motte.labels" (list . "router") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "motte.selector" (list . "router") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: 7380}]
      {{- with $policy.clients }}
      from: {{ concat . $policy.monitors | toJson }}
      {{- end }}
  egress:
    - {{ toJson $dns }}
    - ports: [{protocol: TCP, port: 7380}]
      to:
        - podSelector:
            matchLabels: {{- include "motte.selector" (list . "server") | nindent 14 }}
{{- end }}
