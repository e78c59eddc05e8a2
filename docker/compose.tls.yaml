# Dask over TLS: only holders of a certificate from docker/make-secrets.sh can connect.
x-tls: &tls
  secrets: [ca.pem, dask.pem]
  environment:
    DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
    DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /run/secrets/ca.pem
    DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /run/secrets/dask.pem
    DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /run/secrets/dask.pem
    DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /run/secrets/dask.pem

services:
  scheduler:
    <<: *tls
    command: >-
      dask scheduler --protocol tls --host 0.0.0.0 --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
    ports: ["127.0.0.1:${DASK_PORT:-8786}:8786"]

  worker:
    <<: *tls
    command: dask worker tls://scheduler:8786 --nthreads ${WORKER_CORES:-2} --no-nanny --no-dashboard

  compute:
    <<: *tls
    command: >-
      eigen-service compute --scheduler tls://scheduler:8786
      --dataset digits --k 128 --out s3://eigen/stores/digits.zarr

secrets:
  ca.pem: {file: certificates/ca.pem}
  dask.pem: {file: certificates/dask.pem}
