{{- /* With profiles.install off, an administrator takes the two profiles from this ConfigMap. */ -}}
{{- if not .Values.server.privilegedInsideVM -}}
{{- $me := list . "profiles" -}}
{{- $namespace := .Values.profiles.namespace | default .Release.Namespace -}}
{{- /* Releases of one name in several namespaces may all use the same namespace for this. */ -}}
{{- $name := printf "%s-profiles-%s" (include "motte.name" .) (sha256sum .Release.Namespace | trunc 6) -}}
{{- $seccomp := include "motte.seccompName" . -}}
{{- $appArmor := include "motte.appArmorName" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "motte.labels" $me | nindent 4 }}
data:
  {{ $seccomp }}: | {{- include "motte.seccompProfile" . | nindent 4 }}
  {{ $appArmor }}: | {{- .Files.Get "files/apparmor" | replace "@NAME@" $appArmor | trim | nindent 4 }}
{{- if .Values.profiles.install }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "motte.labels" $me | nindent 4 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 100%}
  selector:
    matchLabels:
      {{- include "motte.selector" $me | nindent 6 }}
      app.kubernetes.io/part-of: {{ .Release.Namespace | quote }}
  template:
    metadata:
      labels:
        {{- include "motte.labels" $me | nindent 8 }}
        app.kubernetes.io/part-of: {{ .Release.Namespace | quote }}
    spec:
      {{- include "motte.pod" . | nindent 6 }}
      {{- include "motte.placement" .Values.server | nindent 6 }}
      # These run again when the node restarts, which is when its kernel forgets AppArmor profiles.
      initContainers:
        # The kubelet makes the folder, so only root can write there. That takes no capability.
        - name: seccomp
          {{- include "motte.container" . | nindent 10 }}
          {{- include "motte.smallResources" . | nindent 10 }}
          args:
            - sh
            - -ec
            - |
              cp /profiles/{{ $seccomp }} /node/.{{ $name }}
              mv /node/.{{ $name }} /node/{{ $seccomp }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: profiles, mountPath: /profiles, readOnly: true}
            - {name: seccomp, mountPath: /node}
        {{- if .Values.profiles.appArmor }}
        - name: apparmor
          {{- include "motte.container" . | nindent 10 }}
          {{- include "motte.smallResources" . | nindent 10 }}
          args:
            - sh
            - -ec
            - |
              if [ ! -d /node/apparmor ]; then
                echo "This node has no AppArmor. Set profiles.appArmor to false." >&2
                exit 1
              fi
              /usr/sbin/apparmor_parser --replace --skip-cache --subdomainfs /node/apparmor /profiles/{{ $appArmor }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [MAC_ADMIN]}
            seccompProfile: {type: RuntimeDefault}
            appArmorProfile: {type: Unconfined}
          volumeMounts:
            - {name: profiles, mountPath: /profiles, readOnly: true}
            - {name: security, mountPath: /node}
        {{- end }}
      containers:
        # A DaemonSet's pod must go on running. This one has no rights and no volume.
        - name: idle
          {{- include "motte.container" . | nindent 10 }}
          {{- include "motte.smallResources" . | nindent 10 }}
          args: [sh, -c, "trap 'exit 0' TERM; sleep infinity & wait"]
          securityContext: {{- include "motte.restricted" . | nindent 12 }}
      volumes:
        - {name: profiles, configMap: {name: {{ $name }}}}
        - name: seccomp
          hostPath: {path: {{ printf "%s/seccomp/motte" .Values.profiles.kubeletFolder | quote }}, type: DirectoryOrCreate}
        {{- if .Values.profiles.appArmor }}
        - name: security
          hostPath: {path: /sys/kernel/security, type: Directory}
        {{- end }}
{{- end }}
{{- end }}
