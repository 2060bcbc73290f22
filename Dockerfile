FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /out/belfry ./cmd/belfry

# Not an empty image: jobs, and the guard that ends them if Belfry is killed, need /bin/sh.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 belfry \
    && useradd --uid 10001 --gid belfry --home-dir /var/lib/belfry --shell /usr/sbin/nologin belfry \
    && install -d -o belfry -g belfry -m 700 /var/lib/belfry
COPY --from=build /out/belfry /usr/local/bin/belfry

# Off loopback Belfry starts only with a token: set BELFRY_TOKEN, or put `tokens` in the rules.
ENV BELFRY_LISTEN=0.0.0.0:9393 \
    BELFRY_RULES=/etc/belfry \
    BELFRY_DATA_DIR=/var/lib/belfry \
    TMPDIR=/tmp
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/belfry
VOLUME /var/lib/belfry
EXPOSE 9393
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s CMD ["belfry", "health"]
ENTRYPOINT ["belfry"]
CMD ["run"]
