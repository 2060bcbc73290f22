# Three replicas on one Redis. From this folder:
#   export BELFRY_TOKEN=$(openssl rand -hex 24) REDIS_PASSWORD=$(openssl rand -hex 24)
#   docker compose up --build
name: belfry

x-replica: &replica
  build: ../../..
  restart: unless-stopped
  depends_on: [redis]
  environment:
    BELFRY_TOKEN: ${BELFRY_TOKEN:?set it to a long random text}
    BELFRY_REDIS: redis://:${REDIS_PASSWORD:?set it to a long random text}@redis:6379
  stop_grace_period: 35s # --drain is 25s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

# Each replica has a data folder of its own. The rules are mounted as a folder,
# since a mounted file does not follow an editor's save.
services:
  belfry-1:
    <<: *replica
    hostname: belfry-1
    ports: ["127.0.0.1:9393:9393"]
    volumes: ["./rules:/etc/belfry:ro", "data-1:/var/lib/belfry"]
  belfry-2:
    <<: *replica
    hostname: belfry-2
    ports: ["127.0.0.1:9394:9393"]
    volumes: ["./rules:/etc/belfry:ro", "data-2:/var/lib/belfry"]
  belfry-3:
    <<: *replica
    hostname: belfry-3
    ports: ["127.0.0.1:9395:9393"]
    volumes: ["./rules:/etc/belfry:ro", "data-3:/var/lib/belfry"]
  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction, --requirepass, "${REDIS_PASSWORD}"]
    volumes: ["redis:/data"]

volumes:
  data-1:
  data-2:
  data-3:
  redis:
