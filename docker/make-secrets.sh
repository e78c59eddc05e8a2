#!/usr/bin/env bash
# Makes the S3 keys (.env) and the Dask certificates beside this script. What exists already is kept.
set -euo pipefail
cd "$(dirname "$0")"
umask 077

if [ ! -e .env ]; then
    access_key=$(openssl rand -hex 10)
    secret_key=$(openssl rand -hex 20)
    printf 'S3_ACCESS_KEY=%s\nS3_SECRET_KEY=%s\n' "$access_key" "$secret_key" >.env
fi

if [ ! -e certificates/dask.pem ]; then
    mkdir -p certificates
    cd certificates
    new_key=(-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes)
    openssl req -x509 "${new_key[@]}" -days 825 -subj /CN=eigen-service-ca \
        -addext keyUsage=critical,keyCertSign -keyout ca.key -out ca.pem
    openssl req "${new_key[@]}" -subj /CN=dask -keyout dask.key |
        openssl x509 -req -CA ca.pem -CAkey ca.key -set_serial 1 -days 825 -out dask.crt \
            -extfile <(echo authorityKeyIdentifier=keyid)
    cat dask.key dask.crt >dask.pem
    rm dask.key dask.crt
    # The containers' users must read these two. On the host, the folder keeps other users out.
    chmod 644 ca.pem dask.pem
fi
