# The eigen service with SLEPc and Open MPI. It also runs the Dask scheduler and workers.
FROM mambaorg/micromamba:2.3.2

USER 0
# Named volumes take their owner from these folders.
RUN install -d -o "$MAMBA_USER" -g "$MAMBA_USER" /var/cache/eigen /work /src
# The base image's MAMBA_USER.
USER 57439

COPY environment.yml /src/
RUN micromamba install --yes --name base --file /src/environment.yml \
    && micromamba clean --all --yes

COPY --chown=$MAMBA_USER:$MAMBA_USER . /src
RUN micromamba run --name base python -m pip install --no-cache-dir /src

ENV XDG_CACHE_HOME=/var/cache/eigen
WORKDIR /work
# The base image's entry point activates the environment, and then runs the command.
CMD ["eigen-service", "--help"]
