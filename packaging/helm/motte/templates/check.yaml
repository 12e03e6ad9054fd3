{{- /* Has motte check the servers' configuration before anything is installed or changed. */ -}}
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
  check.yaml: | {{- include "motte.checkConfig" . | nindent 4 }}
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
      securityContext:
        fsGroup: 1000
      containers:
        - name: check
          {{- include "motte.container" . | nindent 10 }}
          {{- include "motte.smallResources" . | nindent 10 }}
          args:
            - sh
            - -ec
            - |
              motte serve --check --config /etc/motte/config/check.yaml || {
                echo "The servers would not start. They would have these values:"
                printf '%s\n' "$VALUES"
                exit 1
              } >&2
          {{- $values := list (printf "server.resources.limits.memory: %v" .Values.server.resources.limits.memory)
                (printf "server.state.size: %s" .Values.server.state.size)
                (printf "server.capacity: %s" (toJson .Values.server.capacity)) }}
          {{- $sources := list }}
          {{- range $tenantName, $tenant := .Values.tenants }}
          {{- if $tenant.keySecret }}
          {{- $secret := include "motte.keySecret" (list $ $tenantName $tenant) | fromJson }}
          {{- $values = append $values (printf "tenants.%s.keySecret: %s" $tenantName (toJson $secret)) }}
          {{- /* Optional, so that a missing one fails the check instead of making it wait. */}}
          {{- $items := list (dict "key" $secret.key "path" $tenantName) }}
          {{- $sources = append $sources (dict "secret" (dict "name" $secret.name "optional" true "items" $items)) }}
          {{- end }}
          {{- end }}
          env:
            - {name: MOTTE_STATE_DIR, value: /tmp/state}
            - {name: VALUES, value: {{ join "\n" $values | toJson }}}
          securityContext: {{- include "motte.restricted" . | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/motte/config, readOnly: true}
            - {name: keys, mountPath: /etc/motte/keys, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: keys, projected: {defaultMode: 288, sources: {{ toJson $sources }}}} # r--r-----
