{{- /* Has motte read each template's policies before anything is installed or changed. */ -}}
{{- $name := printf "%s-check" (include "motte.name" .) -}}
{{- $me := list . "check" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "motte.labels" $me | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "-1"
data: {{- include "motte.configFiles" . | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  labels: {{- include "motte.labels" $me | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {{- include "motte.labels" $me | nindent 8 }}
    spec:
      {{- include "motte.pod" . | nindent 6 }}
      {{- include "motte.placement" .Values.server | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: check
          {{- include "motte.container" . | nindent 10 }}
          {{- include "motte.smallResources" . | nindent 10 }}
          args:
            - sh
            - -ec
            - |
              {{- range (include "motte.serveConfig" . | fromJson).tenants }}
              {{- range .templates }}
              motte check {{ join " " .policy }}
              {{- end }}
              {{- end }}
          securityContext: {{- include "motte.restricted" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/motte/config, readOnly: true}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
