{{- $ssh := ((fromYaml .Values.global.beachhead).ports | default dict).ssh | default 8022 }}
apiVersion: v1
kind: Service
metadata:
  {{- include "proxy.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  {{- if ne .Values.service.type "ClusterIP" }}
  # Clients keep their addresses.
  externalTrafficPolicy: Local
  {{- end }}
  ipFamilyPolicy: PreferDualStack
  selector:
    {{- include "proxy.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 80, targetPort: http }
    - { name: https, port: 443, targetPort: https }
    - { name: salt-publish, port: 4505 }
    - { name: salt-request, port: 4506 }
    - { name: salt-ssh, port: {{ $ssh }} }
    - { name: tftp, port: 69, protocol: UDP }
