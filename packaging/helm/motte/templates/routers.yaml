{{- $name := include "motte.name" . -}}
{{- $me := list . "router" -}}
{{- $router := .Values.router -}}
{{- $hasTLS := include "motte.routersHaveTLS" . -}}
{{- $scheme := ternary "HTTP" "HTTPS" (empty $hasTLS) -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "motte.labels" $me | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  ipFamilies: [IPv4]
  selector: {{- include "motte.selector" $me | nindent 4 }}
  ports:
    - {name: {{ lower $scheme }}, port: {{ int .Values.service.port }}, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-router
  labels: {{- include "motte.labels" $me | nindent 4 }}
spec:
  replicas: {{ int $router.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "motte.selector" $me | nindent 6 }}
  template:
    metadata:
      labels: {{- include "motte.labels" $me | nindent 8 }}
      annotations: {{ toJson $router.podAnnotations }}
    spec:
      {{- include "motte.pod" . | nindent 6 }}
      {{- include "motte.placement" $router | nindent 6 }}
      {{- include "motte.spread" $me | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $router.stopSeconds 10 }}
      securityContext:
        fsGroup: 1000
      containers:
        - name: router
          {{- include "motte.container" . | nindent 10 }}
          args:
            - sh
            - -c
            # Its output has variables with the address that it listens on, which no client can use.
            - exec motte route "$@" > /dev/null
            - sh
            - --listen=0.0.0.0:7380
            - --server={{ $name }}-servers.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}.:7380
            - --warm-up={{ add .Values.dnsCacheSeconds 2 }}
            - --stop-timeout={{ int $router.stopSeconds }}
            {{- if $hasTLS }}
            - --tls-certificate=/etc/motte/tls/tls.crt
            - --tls-key=/etc/motte/tls/tls.key
            {{- end }}
          ports:
            - {name: http, containerPort: 7380}
          readinessProbe:
            httpGet: {path: /ready, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 10
          # The nodes take a moment to stop sending it new connections.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          resources: {{ toJson $router.resources }}
          securityContext: {{- include "motte.restricted" . | nindent 12 }}
          {{- if $hasTLS }}
          volumeMounts:
            - {name: tls, mountPath: /etc/motte/tls, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: {{ .Values.tlsSecret | quote }}, defaultMode: 288}} # r--r-----
          {{- end }}
