apiVersion: v1
kind: Secret
metadata:
  {{- include "proxy.metadata" . | nindent 2 }}
data:
  {{- range $name := list "config" "httpd" }}
  {{- $advice := printf "Unpack the tarball, and add --set-file global.%s=%s.yaml" $name $name }}
  {{ $name }}.yaml: {{ get $.Values.global $name | required $advice | toString | b64enc | quote }}
  {{- end }}
  {{- with .Values.global.ssh }}
  ssh.yaml: {{ b64enc . | quote }}
  {{- end }}
  {{- with .Values.global.beachhead }}
  beachhead.yaml: {{ b64enc . | quote }}
  {{- end }}
