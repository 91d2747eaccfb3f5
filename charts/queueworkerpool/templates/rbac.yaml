{{- define "queueworkerpool.poolRules" -}}
- {apiGroups: [qwp.dev], resources: [queueworkerpools], verbs: [get, list, watch]}
- {apiGroups: [qwp.dev], resources: [queueworkerpools/status], verbs: [patch]}
{{- /* The operator deletes no Deployment, but some clusters require `delete` to change an object's owner. */}}
- {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [apps], resources: [replicasets], verbs: [list, watch, patch]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
- {apiGroups: [""], resources: [events], verbs: [create, list]}
{{- end }}

{{- define "queueworkerpool.leaseRules" -}}
{{- /* Kubernetes cannot limit `create` to a name. */ -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "queueworkerpool.fullname" . }}]
  verbs: [get, update]
{{- end }}

{{- /* A role and its binding to the operator: cluster-wide when `namespace` is empty. */}}
{{- define "queueworkerpool.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" .name "labels" (include "queueworkerpool.labels" .root | fromYaml) }}
{{- if .namespace }}{{ $_ := set $metadata "namespace" .namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- include .rules .root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "queueworkerpool.serviceAccountName" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "queueworkerpool.serviceAccountName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "queueworkerpool.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $name := include "queueworkerpool.fullname" . }}
{{- include "queueworkerpool.grant" (dict "root" . "name" (print $name "-lease") "namespace" .Release.Namespace "rules" "queueworkerpool.leaseRules") }}
{{- range .Values.watchNamespaces | default (list "") }}
{{- include "queueworkerpool.grant" (dict "root" $ "name" $name "namespace" . "rules" "queueworkerpool.poolRules") }}
{{- end }}
{{- end }}
