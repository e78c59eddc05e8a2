# SeaweedFS from conda-forge: the S3 server that the tests run against.
FROM mambaorg/micromamba:2.3.2

USER 0
# The named volume takes its owner from this folder.
RUN install -d -o "$MAMBA_USER" -g "$MAMBA_USER" /var/lib/s3
# The base image's MAMBA_USER.
USER 57439

RUN micromamba install --yes --name base --channel conda-forge seaweedfs=4.18 \
    && micromamba clean --all --yes

CMD ["weed", "version"]
