{{- /*
An upgrade reads the key back. A tool that renders the chart without the cluster makes another one,
which the API server refuses, since the Secret is immutable.
*/ -}}
{{- range $name, $tenant := include "motte.tenants" . | fromJson }}
{{- if not $tenant.keySecret }}
{{- $secret := (include "motte.keySecret" (list $ $name $tenant) | fromJson).name }}
{{- $new := printf "e2b_%s" (randBytes 32 | sha256sum | trunc 40) | b64enc }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret }}
  labels: {{- include "motte.labels" (list $ "server") | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
immutable: true
data:
  key: {{ lookup "v1" "Secret" $.Release.Namespace $secret | dig "data" "key" $new }}
{{- end }}
{{- end }}
