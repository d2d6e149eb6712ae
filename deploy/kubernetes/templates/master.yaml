{{- if not (or .Values.tlsSecret .Values.allowPlaintext) }}
{{- fail "set `tlsSecret`, or `allowPlaintext: true` to let tokens and secrets cross the cluster's network unencrypted" }}
{{- end }}
{{- $labels := include "remora.labels" (list .Release.Name "master") }}
{{- $fences := include "remora.fences" . }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tlsSecret) }}
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }}-master, labels: {{ $labels }}}
spec:
  selector: {{ $labels }}
  ports: [{name: remora, port: 7700}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}-master, labels: {{ $labels }}}
spec:
  replicas: {{ .Values.master.replicas }}
  selector: {matchLabels: {{ $labels }}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      {{- include "remora.pod" . | nindent 6 }}
      {{- if $fences }}
      serviceAccountName: {{ .Release.Name }}-fence
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {{ $labels }}}
      containers:
        - name: master
          {{- include "remora.container" . | nindent 10 }}
          args: [master]
          ports: [{containerPort: 7700}]
          env:
            - {name: REMORA_LISTEN, value: "0.0.0.0:7700"}
            - name: REMORA_DATABASE_URL
              valueFrom: {secretKeyRef: {name: {{ quote .Values.master.secret }}, key: database-url}}
            - {name: REMORA_SECRET_KEY_FILE, value: /etc/remora/keys/secret-key}
            {{- if .Values.tlsSecret }}
            - {name: REMORA_TLS_CERT, value: /etc/remora/tls/tls.crt}
            - {name: REMORA_TLS_KEY, value: /etc/remora/tls/tls.key}
            {{- else }}
            - {name: REMORA_ALLOW_PLAINTEXT, value: "true"}
            {{- end }}
            {{- if $fences }}
            - {name: REMORA_FENCE_COMMAND, value: /etc/remora/fence/fence}
            {{- end }}
            {{- with .Values.master.publicUrl }}
            - {name: REMORA_PUBLIC_URL, value: {{ quote . }}}
            {{- end }}
            {{- if .Values.master.oidc.issuer }}
            {{- $_ := required "`master.oidc` needs `master.publicUrl`" (or .Values.master.publicUrl .Values.master.env.REMORA_PUBLIC_URL) }}
            - {name: REMORA_OIDC_ISSUER, value: {{ quote .Values.master.oidc.issuer }}}
            - {name: REMORA_OIDC_CLIENT_ID, value: {{ quote .Values.master.oidc.clientId }}}
            - {name: REMORA_OIDC_CLIENT_SECRET_FILE, value: /etc/remora/keys/oidc-client-secret}
            {{- end }}
            {{- if .Values.master.ldap.url }}
            - {name: REMORA_LDAP_URL, value: {{ quote .Values.master.ldap.url }}}
            - {name: REMORA_LDAP_KIND, value: {{ quote .Values.master.ldap.kind }}}
            - {name: REMORA_LDAP_BASE_DN, value: {{ required "set `master.ldap.baseDn`" .Values.master.ldap.baseDn | quote }}}
            {{- with .Values.master.ldap.bindDn }}
            - {name: REMORA_LDAP_BIND_DN, value: {{ quote . }}}
            - {name: REMORA_LDAP_BIND_PASSWORD_FILE, value: /etc/remora/keys/ldap-bind-password}
            {{- end }}
            {{- end }}
            {{- include "remora.env" .Values.master.env | nindent 12 }}
          # There is no liveness probe: a master does not listen while it waits for its database.
          readinessProbe:
            httpGet: {path: /readyz, port: 7700, scheme: {{ $scheme }}}
            periodSeconds: 2
          resources: {{ toJson .Values.master.resources }}
          volumeMounts:
            - {name: keys, mountPath: /etc/remora/keys, readOnly: true}
            {{- if $fences }}
            - {name: fence, mountPath: /etc/remora/fence, readOnly: true}
            {{- end }}
            {{- if .Values.tlsSecret }}
            - {name: tls, mountPath: /etc/remora/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: keys
          secret: {secretName: {{ quote .Values.master.secret }}}
        {{- if $fences }}
        - name: fence
          configMap: {name: {{ .Release.Name }}-fence, defaultMode: 0555}
        {{- end }}
        {{- with .Values.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
