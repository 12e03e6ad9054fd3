{{- /* Changes that would stop a running server and then fail. These need to read the cluster. */ -}}
{{- $name := include "motte.name" . -}}
{{- $v := .Values -}}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace (printf "%s-server" $name) -}}
  {{- $config := lookup "v1" "ConfigMap" $.Release.Namespace (printf "%s-config" $name) -}}
  {{- $store := dig "data" "serve.yaml" "{}" $config | fromJson | dig "shared" "rclone" "" -}}
  {{- range .spec.template.spec.volumes -}}
    {{- if eq .name "shared" }}{{ $store = dig "persistentVolumeClaim" "claimName" $store . }}{{ end -}}
  {{- end -}}
  {{- if and $store (not (has $store (list $v.shared.claim $v.shared.rclone $v.shared.abandon))) -}}
    {{- fail (printf "The servers use the shared store %s, and these values do not. Every sandbox, snapshot and built template would be left behind there. Put it back in `shared`, or see \"Move the store\" in the manual. To give it all up, set shared.abandon to %s." $store $store) -}}
  {{- end -}}

  {{- /* Each is a value's name, a kind and what the value refers to. */ -}}
  {{- $needs := list (list "shared.claim" "PersistentVolumeClaim" (dict "name" $v.shared.claim))
        (list "shared.rcloneSecret" "Secret" (dict "name" $v.shared.rcloneSecret "key" "rclone.conf")) -}}
  {{- range $tenantName, $tenant := $v.tenants -}}
    {{- if $tenant.keySecret -}}
      {{- $secret := include "motte.keySecret" (list $ $tenantName $tenant) | fromJson -}}
      {{- $needs = append $needs (list (printf "tenants.%s.keySecret" $tenantName) "Secret" $secret) -}}
    {{- end -}}
  {{- end -}}
  {{- range $v.server.env -}}
    {{- $needs = concat $needs (list (list "server.env" "Secret" (dig "valueFrom" "secretKeyRef" dict .))
          (list "server.env" "ConfigMap" (dig "valueFrom" "configMapKeyRef" dict .))) -}}
  {{- end -}}
  {{- range $v.server.volumes -}}
    {{- $secret := dict "name" (dig "secret" "secretName" "" .) "optional" (dig "secret" "optional" false .) -}}
    {{- $claim := dict "name" (dig "persistentVolumeClaim" "claimName" "" .) -}}
    {{- $needs = concat $needs (list (list "server.volumes" "Secret" $secret)
          (list "server.volumes" "ConfigMap" (.configMap | default dict))
          (list "server.volumes" "PersistentVolumeClaim" $claim)) -}}
  {{- end -}}
  {{- range $needs -}}
    {{- $wanted := last . -}}
    {{- if and $wanted.name (not $wanted.optional) -}}
      {{- $found := lookup "v1" (index . 1) $.Release.Namespace $wanted.name -}}
      {{- if not $found -}}
        {{- fail (printf "%s names the %s %s, which is not in the namespace %s. Create it first." (first .) (index . 1) $wanted.name $.Release.Namespace) -}}
      {{- else if and $wanted.key (not (hasKey ($found.data | default dict) $wanted.key)) -}}
        {{- fail (printf "%s needs the key %s, which the %s %s does not have." (first .) $wanted.key (index . 1) $wanted.name) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
