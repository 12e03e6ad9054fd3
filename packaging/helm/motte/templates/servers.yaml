{{- $name := include "motte.name" . -}}
{{- $me := list . "server" -}}
{{- $server := .Values.server -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-config
  labels: {{- include "motte.labels" $me | nindent 4 }}
data: {{- include "motte.configFiles" . | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-servers
  labels: {{- include "motte.labels" $me | nindent 4 }}
spec:
  clusterIP: None
  # A server that drains is not ready, but the routers must still reach its boxes.
  publishNotReadyAddresses: true
  ipFamilies: [IPv4]
  selector: {{- include "motte.selector" $me | nindent 4 }}
  ports:
    - {name: http, port: 7380}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-server
  labels: {{- include "motte.labels" $me | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int $server.replicas }}
  {{- end }}
  serviceName: {{ $name }}-servers
  podManagementPolicy: Parallel
  # An update stops the next server only when the routers place boxes on the last one.
  minReadySeconds: {{ add (mul 2 .Values.dnsCacheSeconds) 5 }}
  selector:
    matchLabels: {{- include "motte.selector" $me | nindent 6 }}
  template:
    metadata:
      labels: {{- include "motte.labels" $me | nindent 8 }}
      annotations: {{ merge (dict "checksum/config" (include "motte.configFiles" . | sha256sum)) $server.podAnnotations | toJson }}
    spec:
      {{- include "motte.pod" . | nindent 6 }}
      {{- include "motte.placement" $server | nindent 6 }}
      {{- include "motte.spread" $me | nindent 6 }}
      {{- with $server.runtimeClassName }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      hostUsers: {{ $server.privilegedInsideVM }}
      terminationGracePeriodSeconds: {{ add $server.drainSeconds $server.saveSeconds }}
      # A host that a policy allows is looked up as it is written, before the cluster's own domains.
      dnsConfig:
        options: [{name: ndots, value: "1"}]
      securityContext:
        fsGroup: 1000
        # Otherwise the kubelet changes the mode of every stored file at each start.
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: server
          {{- include "motte.container" . | nindent 10 }}
          args:
            - sh
            - -ec
            - |
              # Without the volume's setgid bit, which the folders of boxes would inherit.
              install -d -m 00700 "$MOTTE_STATE_DIR"
              {{- if eq .Values.boundary "microvm" }}
              if [ ! -e /opt/microvm/linux-image.deb ]; then
                echo "This image has no QEMU. Build it with: make image MICROVM=1" >&2
                exit 1
              fi
              motte prepare microvm --kernel /opt/microvm/linux-image.deb {{ if .Values.microvm.emulate }}--emulate {{ end -}}
                --memory {{ int .Values.microvm.memoryMB }} --cores {{ int .Values.microvm.cores }}
              {{- end }}
              # Its output has the variables for a client of this one server, which would mislead.
              exec motte serve --config /etc/motte/config/serve.yaml --name "$POD_NAME" > /dev/null
          env:
            - {name: MOTTE_STATE_DIR, value: /var/lib/motte/state}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{- range $server.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 7380}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 1
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          # A restart ends every box of the pod, so this is patient.
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 20
            timeoutSeconds: 20
            failureThreshold: 6
          {{- $resources := deepCopy $server.resources }}
          {{- with .Values.microvm.kvmResource }}{{ $_ := set $resources.limits . 1 }}{{ end }}
          resources: {{ toJson $resources }}
          securityContext:
            {{- include "motte.ordinaryUser" . | nindent 12 }}
            {{- if $server.privilegedInsideVM }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            # The kernel mounts a /proc for a box only if no part of the pod's own is covered.
            procMount: Unmasked
            seccompProfile: {type: Localhost, localhostProfile: motte/{{ include "motte.seccompName" . }}}
            {{- if .Values.profiles.appArmor }}
            appArmorProfile: {type: Localhost, localhostProfile: {{ include "motte.appArmorName" . }}}
            {{- end }}
            {{- end }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/motte}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/motte/config, readOnly: true}
            - {name: keys, mountPath: /etc/motte/keys, readOnly: true}
            {{- if .Values.shared.claim }}
            - {name: shared, mountPath: /var/lib/motte-shared}
            {{- end }}
            {{- range $server.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: config, configMap: {name: {{ $name }}-config}}
        - name: keys
          projected:
            defaultMode: 288 # r--r-----
            sources:
              {{- range $tenantName, $tenant := include "motte.tenants" . | fromJson }}
              {{- $secret := include "motte.keySecret" (list $ $tenantName $tenant) | fromJson }}
              - secret:
                  name: {{ $secret.name | quote }}
                  items: [{key: {{ $secret.key | quote }}, path: {{ $tenantName | quote }}}]
              {{- end }}
              {{- with .Values.shared.rcloneSecret }}
              - secret:
                  name: {{ . | quote }}
                  items: [{key: rclone.conf, path: rclone.conf}]
              {{- end }}
        {{- with .Values.shared.claim }}
        - {name: shared, persistentVolumeClaim: {claimName: {{ . | quote }}}}
        {{- end }}
        {{- if not $server.state.persistent }}
        # With no sizeLimit, at which the kubelet would evict the pod with all its boxes.
        - {name: state, emptyDir: {}}
        {{- end }}
        {{- range $server.volumes }}
        - {{ toJson . }}
        {{- end }}
  {{- if $server.state.persistent }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $server.state.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ $server.state.size }}}
  {{- end }}
