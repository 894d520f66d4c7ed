# A Dask cluster on one machine. From the folder that holds your images:
#   export COMPOSE_FILE=/path/to/docker/compose.yaml GPUCOMP_USER=$(id -u):$(id -g)
#   docker compose up -d
#   docker compose run --rm gpucomp neighbors photos -o n.csv --scheduler tcp://scheduler:8786
# For a GPU worker alone: docker compose up -d cuda-worker
name: gpucomp

x-service: &service
  build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
  user: ${GPUCOMP_USER:-1000:1000}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Workers open files by the client's absolute paths, so the folder keeps its name everywhere.
x-data: &data
  type: bind
  source: &folder ${GPUCOMP_DATA:-${PWD:-/data}}
  target: *folder

x-worker: &worker
  <<: *service
  entrypoint: [dask, worker, "tcp://scheduler:8786", --no-dashboard]
  volumes: [{<<: *data, read_only: true}]
  depends_on: [scheduler]

services:
  scheduler:
    <<: *service
    entrypoint: [dask, scheduler]
    command: [--port, "8786", --no-dashboard]
    # No port is published: whoever reaches a Dask port can run code on the mounted folder.

  worker:
    <<: *worker
    command: [--nthreads, "${GPUCOMP_WORKER_THREADS:-2}"]
    deploy: {replicas: 2}

  cuda-worker:
    <<: *worker
    profiles: [cuda]
    build: {context: .., dockerfile: docker/Dockerfile, target: cuda}
    command: [--nthreads, "1"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  gpucomp:
    <<: *service
    profiles: [client]
    working_dir: *folder
    volumes: [*data]
