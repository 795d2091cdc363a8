# Debian 12 or later.
ARG BASE=debian:12-slim

FROM $BASE AS build
WORKDIR /src
COPY deploy/packages deploy/
RUN apt-get update && sed -En 's/^(build|package) //p' deploy/packages | \
    DEBIAN_FRONTEND=noninteractive xargs apt-get install -y --no-install-recommends
COPY . .
RUN ./run package

FROM $BASE
COPY --from=build /src/build/*.deb /tmp/
# A fixed id keeps a volume usable from one image to the next.
RUN groupadd --gid 7411 znear && \
    useradd --uid 7411 --gid 7411 --home-dir /var/lib/znear --shell /usr/sbin/nologin znear && \
    apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends /tmp/*.deb openssl && \
    apt-get clean && rm -rf /tmp/*.deb /var/lib/apt/lists/*
COPY deploy/container/znear-start deploy/container/znear-health /usr/local/bin/

# These are paths, not secrets. The command reads the first two as well, so it needs no options in the container.
ENV ZNEAR_TOKEN_FILE=/var/lib/znear/secrets/token \
    ZNEAR_TLS_CA=/var/lib/znear/secrets/cert.pem \
    ZNEAR_TLS_CERT=/var/lib/znear/secrets/cert.pem \
    ZNEAR_TLS_KEY=/var/lib/znear/secrets/key.pem
USER 7411:7411
WORKDIR /var/lib/znear
VOLUME /var/lib/znear
EXPOSE 7411
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m CMD ["znear-health"]
ENTRYPOINT ["znear-start"]
