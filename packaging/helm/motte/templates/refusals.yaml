{{- /* Values that are wrong or unsafe together, and those for which values.schema.json could give no advice. */ -}}
{{- $v := .Values -}}
{{- $isShared := include "motte.hasSharedStore" . -}}
{{- $hasKVM := and (eq $v.boundary "microvm") (not $v.microvm.emulate) -}}

{{- if not $v.image.repository -}}
  {{- fail "image.repository is not set. Build the image with `make image`, push it to your registry, and name it there." -}}
{{- end -}}
{{- if gt (len (include "motte.name" .)) 44 -}}
  {{- fail "The release's name is too long for the names of its pods. Use at most 38 characters." -}}
{{- end -}}

{{- range $part := list "tenants" "policies" -}}
  {{- range keys (get $v $part) -}}
    {{- if not (regexMatch "^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$" .) -}}
      {{- fail (printf "%s.%s has a name that the chart cannot use. Use up to 63 lowercase letters, digits and inner hyphens, as in team-a." $part .) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $presets := list "caches" "claude" "codex" "gemini" "gh" "git" "node" "opencode" "python" -}}
{{- range $name, $tenant := $v.tenants -}}
  {{- range $key, $time := pick $tenant "max_lifetime" "keep_paused" "keep_for" -}}
    {{- if not (regexMatch "^\"?[0-9][0-9.]*[smhd]?\"?$" (toJson $time)) -}}
      {{- fail (printf "tenants.%s.%s is %v, which is not a length of time. Write it like 90s, 10m, 2h or 7d." $name $key $time) -}}
    {{- end -}}
  {{- end -}}
  {{- range $templateName, $template := $tenant.templates -}}
    {{- $names := $template.policy | default list -}}
    {{- range ternary (list $names) $names (kindIs "string" $names) -}}
      {{- if not (or (hasKey $v.policies .) (has . $presets)) -}}
        {{- fail (printf "tenants.%s.templates.%s.policy names %s, which is neither under `policies` (%s) nor a preset (%s)." $name $templateName . (keys $v.policies | sortAlpha | join ", " | default "there are none") (join ", " $presets)) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- range $part := list "server" "router" -}}
  {{- $resources := (get $v $part).resources -}}
  {{- range $kind, $amounts := pick $resources "requests" "limits" -}}
    {{- range $resource, $amount := $amounts -}}
      {{- $path := printf "%s.resources.%s.%s" $part $kind $resource -}}
      {{- $number := include "motte.quantity" (list $path $amount) | float64 -}}
      {{- $limit := dig "limits" $resource $amount $resources -}}
      {{- if and (eq $resource "memory") (gt $number 0.0) (lt $number 1e6) -}}
        {{- fail (printf "%s is %v, which is less than a megabyte. Write it as in 512Mi or 8Gi." $path $amount) -}}
      {{- else if gt $number (include "motte.quantity" (list (replace ".requests." ".limits." $path) $limit) | float64) -}}
        {{- fail (printf "%s is %v, which is above its limit of %v." $path $amount $limit) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- range $key, $amount := pick $v.server.capacity "memory_mb" "box_memory_mb" -}}
  {{- if gt (int $amount) (int (include "motte.serverMemoryMB" $)) -}}
    {{- fail (printf "server.capacity.%s is %d, but server.resources.limits.memory is only %v." $key (int $amount) $v.server.resources.limits.memory) -}}
  {{- end -}}
{{- end -}}
{{- if not (regexMatch "^[1-9][0-9]*Gi$" $v.server.state.size) -}}
  {{- fail (printf "server.state.size is %s. Write a whole number of Gi, as in 50Gi." $v.server.state.size) -}}
{{- end -}}

{{- if and (gt (len $v.tenants) 1) (not $hasKVM) (not $v.tenantsTrustEachOther) -}}
  {{- fail "Tenants that share servers need `boundary: microvm` on KVM. Otherwise install a release for each tenant, or set tenantsTrustEachOther if they do." -}}
{{- end -}}
{{- if and $hasKVM (not $v.microvm.kvmResource) -}}
  {{- fail "The microvm boundary needs /dev/kvm. Set microvm.kvmResource to the resource of your KVM device plugin." -}}
{{- end -}}
{{- if and (ne $v.boundary "microvm") (or $v.microvm.kvmResource $v.microvm.emulate) -}}
  {{- fail (printf "microvm.kvmResource or microvm.emulate is set, but boxes would run behind the %s boundary. Set `boundary: microvm`." $v.boundary) -}}
{{- end -}}
{{- if and $v.server.privilegedInsideVM (not $v.server.runtimeClassName) -}}
  {{- fail "server.privilegedInsideVM would make the pods privileged on the node itself. Set server.runtimeClassName to a class that puts each pod in a virtual machine." -}}
{{- end -}}
{{- range $name, $policy := $v.policies -}}
  {{- range regexFindAll "\"boundary\":\"[a-z]*\"" (toJson $policy) -1 -}}
    {{- if ne . (printf "\"boundary\":%q" $v.boundary) -}}
      {{- fail (printf "policies.%s has %s, but the release's boundary is %s. All boxes of a release have the same one." $name . $v.boundary) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- range $name, $tenant := $v.tenants -}}
  {{- if hasKey $tenant "builds" -}}
    {{- if and (not $isShared) (gt (int $v.server.replicas) 1) -}}
      {{- fail (printf "tenants.%s may build templates, but only one of the servers would have each. Set shared.claim or shared.rclone." $name) -}}
    {{- end -}}
    {{- if and (gt (len $v.tenants) 1) (not $tenant.builds.images) -}}
      {{- fail (printf "tenants.%s could build on the images of other tenants. List its own in builds.images." $name) -}}
    {{- end -}}
    {{- $template := $tenant.builds.template | default "base" -}}
    {{- if not (hasKey ($tenant.templates | default (dict "base" dict)) $template) -}}
      {{- fail (printf "tenants.%s has no template %s for its builds. Name one in builds.template." $name $template) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- if and $v.shared.claim $v.shared.rclone -}}
  {{- fail "shared.claim and shared.rclone are both set. Choose one." -}}
{{- end -}}
{{- if ne (empty $v.shared.rclone) (empty $v.shared.rcloneSecret) -}}
  {{- fail "shared.rclone and shared.rcloneSecret go together. The Secret's key rclone.conf defines the remote." -}}
{{- end -}}
{{- if and (not $v.server.state.persistent) (not $isShared) -}}
  {{- fail "Without server.state.persistent, every upgrade would lose the paused boxes, snapshots and records. Set shared.claim or shared.rclone." -}}
{{- end -}}
{{- if and $v.autoscaling.enabled (not $isShared) -}}
  {{- fail "With autoscaling, a server that is removed would take its paused boxes along. Set shared.claim or shared.rclone." -}}
{{- end -}}
{{- if gt (int $v.autoscaling.minReplicas) (int $v.autoscaling.maxReplicas) -}}
  {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas." -}}
{{- end -}}

{{- if and (or $v.ingress.enabled $v.tlsSecret) (not $v.domain) -}}
  {{- fail "An Ingress or a certificate needs `domain`, the name under which clients reach the cluster." -}}
{{- end -}}
{{- if and $v.ingress.enabled (not $v.tlsSecret) (not $v.ingress.controllerHasCertificate) -}}
  {{- fail "Without TLS, API keys would cross the network in the clear. Set tlsSecret, or ingress.controllerHasCertificate." -}}
{{- end -}}
{{- if and (ne $v.service.type "ClusterIP") (not (include "motte.routersHaveTLS" .)) -}}
  {{- fail (printf "A Service of type %s without TLS would carry API keys in the clear. Set domain and tlsSecret, and no Ingress." $v.service.type) -}}
{{- end -}}
{{- if and $v.domain (not $v.ingress.enabled) (not $v.tlsSecret) -}}
  {{- fail "Clients reach `domain` by HTTPS. Set tlsSecret, or enable the Ingress." -}}
{{- end -}}
