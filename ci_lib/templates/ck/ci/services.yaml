# The services that Jenkins uses. A local run needs none of them.

jenkins:
  agent: mici

github:
  # For CK in a repository of its own, name that one.
  repository: ROCm/rocm-libraries
  credentials: ck-github
  status: true
  context: ""
  summary: Math CI Summary
  cancel_superseded: true

notify:
  webhook: ck_ci_errors_webhook_url

# The store holds the debs, and the main branch's verdicts, without which a pull request runs every test.
store:
  url: {env: CK_STORE}
  credentials: ck-store

perf:
  # This is the database's address as the SSH host sees it.
  database: mysql://127.0.0.1:3306/miopen_perf
  credentials: ck-database
  ssh:
    host: {env: dbsship}
    port: {env: dbsshport}
    credentials:
      id: ck-database-ssh
      kind: password
  # A build is judged only by builds that had the same values for these parameters. Editing the list starts the whole
  # history afresh.
  split_by:
    - ROCMVERSION
    - USE_CUSTOM_DOCKER
    - COMPILER_VERSION
    - COMPILER_COMMIT
    - BUILD_COMPILER
    - ENFORCE_XNACK_ON
