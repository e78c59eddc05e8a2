# A Dask cluster with an S3 cache. See docs/team.md.
name: eigen

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run docker/make-secrets.sh first}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run docker/make-secrets.sh first}

x-s3-client: &s3-client
  <<: *keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"
  EIGEN_CACHE: s3://eigen/cache

x-confined: &confined
  init: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-eigen-service: &eigen-service
  <<: *confined
  build: {context: .., dockerfile: docker/eigen-service.Dockerfile}

# A job's tasks pass vectors through files, so every worker needs the same scratch volume.
x-job-volumes: &job-volumes
  - scratch:/var/cache/eigen
  - ${EIGEN_FILES:-./data}:/data:ro

services:
  s3:
    <<: *confined
    build: {context: .., dockerfile: docker/s3.Dockerfile}
    # SeaweedFS's other services ask for no password, so only its S3 gateway listens beyond the container.
    command: >-
      weed server -dir=/var/lib/s3 -ip=127.0.0.1 -ip.bind=127.0.0.1
      -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0
      -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=0
    environment: *keys
    volumes: [objects:/var/lib/s3]
    ports: ["127.0.0.1:${S3_PORT:-8333}:8333"]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/8333"]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  scheduler:
    <<: *eigen-service
    # Whoever reaches this port can run code on the workers, so it is not published without TLS.
    command: dask scheduler --host 0.0.0.0 --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
    restart: unless-stopped

  worker:
    <<: *eigen-service
    command: dask worker tcp://scheduler:8786 --nthreads ${WORKER_CORES:-2} --no-nanny --no-dashboard
    environment: *s3-client
    volumes: *job-volumes
    shm_size: 1gb # for MPI ranks
    depends_on:
      s3: {condition: service_healthy}
      scheduler: {condition: service_started}
    deploy: {replicas: 2}
    restart: unless-stopped

  compute:
    <<: *eigen-service
    profiles: [jobs]
    command: >-
      eigen-service compute --scheduler tcp://scheduler:8786
      --dataset digits --k 128 --out s3://eigen/stores/digits.zarr
    environment: *s3-client
    volumes: *job-volumes
    depends_on:
      s3: {condition: service_healthy}

  trainer:
    <<: *confined
    profiles: [jobs]
    build: {context: .., dockerfile: docker/trainer.Dockerfile}
    command: trainer run --store s3://eigen/stores/digits.zarr --splits 0
    environment: *s3-client
    volumes: [copies:/var/cache/eigen, runs:/work]
    depends_on:
      s3: {condition: service_healthy}

volumes:
  objects:
  scratch:
  copies:
  runs:
