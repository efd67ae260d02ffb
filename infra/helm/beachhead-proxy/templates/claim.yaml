{{- if .Values.cache.size }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "proxy.metadata" . | nindent 2 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.cache.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .Values.cache.size }}
{{- end }}
