# The trainer. PyPI's PyTorch for Linux brings its CUDA libraries, so the host needs only the driver.
FROM python:3.14-slim-trixie

COPY . /src
# Named volumes take their owner from these folders.
RUN pip install --no-cache-dir /src \
    && useradd --uid 10001 --create-home trainer \
    && install -d -o trainer -g trainer /var/cache/eigen /work

USER 10001
ENV XDG_CACHE_HOME=/var/cache/eigen NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /work
CMD ["trainer", "--help"]
