{{- $ports := (fromYaml .Values.global.beachhead).ports | default dict }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "proxy.metadata" . | nindent 2 }}
spec:
  # A cache allows only one writer, and a proxy's identity can be used by only one container at a time.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "proxy.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "proxy.selector" . | nindent 8 }}
      annotations:
        checksum/configuration: {{ toJson .Values.global | sha256sum }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      tolerations:
        {{- range list "not-ready" "unreachable" }}
        - key: node.kubernetes.io/{{ . }}
          operator: Exists
          effect: NoExecute
          tolerationSeconds: {{ $.Values.moveAfterSeconds }}
        {{- end }}
      containers:
        - name: proxy
          image: {{ quote .Values.image }}
          imagePullPolicy: {{ include "proxy.pullPolicy" . }}
          ports:
            - { name: http, containerPort: {{ $ports.http | default 80 }} }
            - { name: https, containerPort: {{ $ports.https | default 443 }} }
          startupProbe:
            httpGet: { path: /.beachhead/health, port: http }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /.beachhead/health, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, NET_BIND_SERVICE, SETGID, SETUID]
          volumeMounts:
            - { name: configuration, mountPath: /etc/uyuni, readOnly: true }
            - { name: cache, mountPath: /var/cache/beachhead }
            - { name: logs, mountPath: /var/log/beachhead }
            - { name: run, mountPath: /run }
      volumes:
        - name: configuration
          projected:
            defaultMode: 256
            sources:
              - secret: { name: {{ quote .Release.Name }} }
              {{- with .Values.tlsSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{ key: tls.crt, path: server.crt }, { key: tls.key, path: server.key }]
              {{- end }}
        - name: cache
          {{- if .Values.cache.size }}
          persistentVolumeClaim: { claimName: {{ quote .Release.Name }} }
          {{- else }}
          emptyDir: { sizeLimit: {{ include "proxy.cacheLimit" . }} }
          {{- end }}
        - { name: logs, emptyDir: { sizeLimit: 1Gi } }
        - { name: run, emptyDir: { medium: Memory, sizeLimit: 256Mi } }
