# Required: where you have pushed the image of deploy/docker/Dockerfile.
image: ""

# Give one of these two. The secret has tls.crt, tls.key and ca.crt, for the name RELEASE-master.
tlsSecret: ""
allowPlaintext: false

master:
  replicas: 2
  # A secret with `database-url` and `secret-key`.
  secret: remora-master
  # Where people reach the pages, such as https://remora.example.com. Alerts link to it, and `oidc` needs it.
  publicUrl: ""
  # Signing in through OpenID Connect. The master's secret then needs `oidc-client-secret`.
  oidc:
    issuer: ""
    clientId: remora
  # Signing in with a directory's passwords. With `bindDn`, the master's secret needs `ldap-bind-password`.
  ldap:
    url: ""
    kind: standard
    baseDn: ""
    bindDn: ""
  # Lets the masters read the workers' pods, to learn that a lost worker's container has terminated.
  # Without it, or a REMORA_FENCE_COMMAND of your own, that worker's tasks wait for it or for a person.
  fence: true
  # More variables, such as REMORA_KEEP_RUNS: 90d. Each key of the master's secret is a file in
  # /etc/remora/keys, so a private CA is REMORA_LDAP_CA: /etc/remora/keys/ldap-ca.
  env: {}
  resources: {}

worker:
  replicas: 2
  # A secret with `token`.
  secret: remora-worker
  shutdownTimeoutSeconds: 600
  # By default, the shutdown timeout plus 30.
  terminationGracePeriodSeconds: null
  # Keeps a worker from starting on a new node while its tasks may still run on the old one.
  # It takes a cluster role that may get nodes.
  checkOldNode: true
  storage: 10Gi
  storageClassName: null
  # For a `kubernetes` connection with `in_cluster`. Every task on the worker gets its rights.
  serviceAccountName: null
  env: {}
  resources: {}
