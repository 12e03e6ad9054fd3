{{/* The tenants of the values, or else the one by default, as JSON. */}}
{{- define "motte.tenants" -}}
{{- $default := ternary (dict "builds" dict) dict (eq (include "motte.hasSharedStore" .) "true") -}}
{{ .Values.tenants | default (dict "default" $default) | toJson }}
{{- end }}

{{/* The Secret and the key in it that hold a tenant's API key. Takes the top context, a name and a tenant. */}}
{{- define "motte.keySecret" -}}
{{- $own := dict "name" (printf "%s-key-%s" (include "motte.name" (first .)) (index . 1)) "key" "key" -}}
{{ mergeOverwrite $own ((last .).keySecret | default dict) | toJson }}
{{- end }}

{{/* A template's policies as the server takes them, between the release's defaults and its boundary. */}}
{{- define "motte.policyList" -}}
{{- $names := (last .).policy | default list -}}
{{- $list := list "/etc/motte/config/defaults.yaml" -}}
{{- range ternary (list $names) $names (kindIs "string" $names) -}}
{{- $list = append $list (ternary (printf "/etc/motte/config/policy-%s.yaml" .) . (hasKey (first $).Values.policies .)) -}}
{{- end -}}
{{ append $list "/etc/motte/config/boundary.yaml" | toJson }}
{{- end }}

{{- define "motte.serveConfig" -}}
{{- $tenants := include "motte.tenants" . | fromJson -}}
{{- range $name, $tenant := $tenants -}}
  {{- $_ := unset $tenant "keySecret" -}}
  {{- $_ := set $tenant "key_file" (printf "/etc/motte/keys/%s" $name) -}}
  {{- $_ := set $tenant "templates" ($tenant.templates | default (dict "base" dict)) -}}
  {{- range $tenant.templates -}}
    {{- $_ := set . "policy" (include "motte.policyList" (list $ .) | fromJsonArray) -}}
    {{- if $.Values.microvm.emulate }}{{ $_ := set . "emulate" true }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- /* An emptyDir, and many a volume, shows the size of the node's whole disk. */ -}}
{{- $disk := dict "disk_mb" (mul (trimSuffix "Gi" .Values.server.state.size) 1024) -}}
{{- $config := dict "version" 1 "listen" "0.0.0.0:7380" "tenants" $tenants
      "domain" (include "motte.domain" .) "public_ports" .Values.publicPorts
      "allow_tenants_without_kvm" .Values.tenantsTrustEachOther
      "capacity" (mergeOverwrite $disk .Values.server.capacity)
      "drain" (printf "%ds" (int .Values.server.drainSeconds)) -}}
{{- if .Values.shared.claim -}}
  {{- $_ := set $config "shared" (dict "folder" "/var/lib/motte-shared") -}}
{{- else if .Values.shared.rclone -}}
  {{- $_ := set $config "shared" (dict "rclone" .Values.shared.rclone "rclone_config" "/etc/motte/keys/rclone.conf") -}}
{{- end -}}
{{ toPrettyJson $config }}
{{- end }}

{{/* The same for the check, whose pod has neither a server's memory, its volumes nor the keys that are yet to be made. */}}
{{- define "motte.checkConfig" -}}
{{- $config := omit (include "motte.serveConfig" . | fromJson) "shared" -}}
{{- $_ := set $config.capacity "memory_mb" ($config.capacity.memory_mb | default (include "motte.serverMemoryMB" . | int64)) -}}
{{- range $name, $tenant := $config.tenants -}}
  {{- if not (dig $name "keySecret" "" $.Values.tenants) -}}
    {{- $_ := set (unset $tenant "key_file") "key_sha256" (sha256sum $name) -}}
  {{- end -}}
  {{- range $tenant.templates }}{{ if .workspace }}{{ $_ := set . "workspace" "/home/user" }}{{ end }}{{ end -}}
{{- end -}}
{{ toPrettyJson $config }}
{{- end }}

{{/* The files of /etc/motte/config, as the data of a ConfigMap. */}}
{{- define "motte.configFiles" -}}
serve.yaml: | {{- include "motte.serveConfig" . | nindent 2 }}
defaults.yaml: |
  sandbox: {limits: {cpu: {{ int .Values.server.boxCores }}}}
boundary.yaml: |
  sandbox: {boundary: {{ .Values.boundary }}}
{{- range $name, $policy := .Values.policies }}
policy-{{ $name }}.yaml: | {{- toPrettyJson $policy | nindent 2 }}
{{- end }}
{{- end }}
