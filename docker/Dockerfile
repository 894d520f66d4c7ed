# Build from the top of the repository:
#   docker build -f docker/Dockerfile --target cpu -t gpucomp:cpu .
#   docker build -f docker/Dockerfile --target cuda -t gpucomp:cuda .
# CuPy's wheels bring the CUDA libraries, and the container runtime the driver, so both images
# have the same base. For a driver older than 580, add --build-arg CUDA=cuda12.
ARG BASE=python:3.12-slim-bookworm

FROM ${BASE} AS build
RUN pip install --no-cache-dir uv==0.13.15
ENV UV_PROJECT_ENVIRONMENT=/opt/gpucomp UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /src
COPY pyproject.toml uv.lock README.md ./

# The dependencies have a layer of their own, which a change to the source leaves in the cache.
FROM build AS build-cpu
RUN uv sync --locked --no-dev --extra dask --no-install-project
COPY gpucomp gpucomp
COPY kernels kernels
RUN uv sync --locked --no-dev --extra dask --no-editable

FROM build AS build-cuda
ARG CUDA=cuda13
RUN uv sync --locked --no-dev --extra dask --extra "$CUDA" --no-install-project
COPY gpucomp gpucomp
COPY kernels kernels
RUN uv sync --locked --no-dev --extra dask --extra "$CUDA" --no-editable

FROM ${BASE} AS runtime
# Rasterio's wheels link to the system's Expat.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libexpat1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --user-group gpucomp \
    && install -d -o gpucomp -g gpucomp /data
# Numba, CuPy and Matplotlib keep caches under HOME, which must be writable under any --user.
ENV PATH=/opt/gpucomp/bin:$PATH HOME=/tmp
USER 1000:1000
WORKDIR /data
ENTRYPOINT ["gpucomp"]
CMD ["--help"]

FROM runtime AS cuda
COPY --from=build-cuda /opt/gpucomp /opt/gpucomp

FROM runtime AS cpu
COPY --from=build-cpu /opt/gpucomp /opt/gpucomp
