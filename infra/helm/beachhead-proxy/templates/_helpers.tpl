{{- define "proxy.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "proxy.metadata" -}}
name: {{ .Release.Name | quote }}
labels:
  {{- include "proxy.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- /*
A runtime looks for "localhost/NAME" at whatever listens on the node, such as a proxy, and for a name with no registry
at a public one. Somebody else could answer at either, so such a name is not pulled unless a digest pins it.
*/}}
{{- define "proxy.pullPolicy" -}}
{{- $image := toString .Values.image }}
{{- if regexMatch "@sha256:[0-9a-f]{64}$" $image | or (and (regexMatch "^[^/]*[.:][^/]*/" $image) (not (regexMatch "^localhost(:80|:443)?/" $image))) }}
{{- .Values.pullPolicy }}
{{- else }}
{{- "Never" }}
{{- end }}
{{- end }}

{{- /* The kubelet evicts a pod whose emptyDir outgrows its limit, so this must exceed what the cache may hold. */}}
{{- define "proxy.cacheLimit" -}}
{{- $cache := (fromYaml .Values.global.config).max_cache_size_mb | default 102400 | int64 }}
{{- if eq $cache 0 }}
{{- fail "Write max_cache_size_mb in config.yaml as a plain number of megabytes, or set cache.size" }}
{{- end }}
{{- add $cache (.Values.cache.extraMb | default 10240 | int64) }}Mi
{{- end }}
