# Three NATS servers and 2 shards of 2 nodes. On one machine this survives the loss of a container, not of the machine.
#   docker build -t localhost/znear . && deploy/cluster/make-secrets
#   docker compose -f deploy/cluster/compose.yaml up -d
name: znear-cluster

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-nats: &nats
  <<: *confined
  image: nats:2.15
  command: [--config, /etc/nats/nats.conf]
  configs:
    - {source: nats.conf, target: /etc/nats/nats.conf}
  secrets:
    - {source: nats-users.conf, target: /etc/nats/secrets/nats-users.conf}
    - {source: nats-cert.pem, target: /etc/nats/secrets/nats-cert.pem}
    - {source: nats-key.pem, target: /etc/nats/secrets/nats-key.pem}

x-node: &node
  <<: *confined
  image: localhost/znear
  pull_policy: never
  stop_grace_period: 1m
  environment:
    ZNEAR_TOKEN_FILE: /etc/znear/secrets/token
    ZNEAR_TLS_CA: /etc/znear/secrets/cert.pem
    ZNEAR_TLS_CERT: /etc/znear/secrets/cert.pem
    ZNEAR_TLS_KEY: /etc/znear/secrets/key.pem
  # A node that is behind or cut off refuses the ping.
  healthcheck:
    test: [CMD, znear, ping, --server, "localhost:7411", --timeout, 4s]
  configs:
    - {source: node.conf, target: /etc/znear/node.conf}
  secrets:
    - {source: token, target: /etc/znear/secrets/token}
    - {source: cert.pem, target: /etc/znear/secrets/cert.pem}
    - {source: key.pem, target: /etc/znear/secrets/key.pem}
    - {source: nats-credentials, target: /etc/znear/secrets/nats-credentials}
    - {source: nats-system-credentials, target: /etc/znear/secrets/nats-system-credentials}
    - {source: nats-cert.pem, target: /etc/znear/secrets/nats-cert.pem}

services:
  nats-0:
    <<: *nats
    environment: {SERVER_NAME: nats-0}
    networks: {default: {aliases: [nats-0.nats]}}
    volumes: ["nats-0:/data"]
  nats-1:
    <<: *nats
    environment: {SERVER_NAME: nats-1}
    networks: {default: {aliases: [nats-1.nats]}}
    volumes: ["nats-1:/data"]
  nats-2:
    <<: *nats
    environment: {SERVER_NAME: nats-2}
    networks: {default: {aliases: [nats-2.nats]}}
    volumes: ["nats-2:/data"]
  shard-0-a:
    <<: *node
    command: [--config, /etc/znear/node.conf, --shard, 0/2]
    ports: ["127.0.0.1:7411:7411"]
    volumes: ["shard-0-a:/var/lib/znear"]
  shard-1-a:
    <<: *node
    command: [--config, /etc/znear/node.conf, --shard, 1/2]
    ports: ["127.0.0.1:7412:7411"]
    volumes: ["shard-1-a:/var/lib/znear"]
  shard-0-b:
    <<: *node
    command: [--config, /etc/znear/node.conf, --shard, 0/2]
    ports: ["127.0.0.1:7413:7411"]
    volumes: ["shard-0-b:/var/lib/znear"]
  shard-1-b:
    <<: *node
    command: [--config, /etc/znear/node.conf, --shard, 1/2]
    ports: ["127.0.0.1:7414:7411"]
    volumes: ["shard-1-b:/var/lib/znear"]

configs:
  nats.conf: {file: nats.conf}
  node.conf: {file: node.conf}

secrets:
  token: {file: secrets/token}
  cert.pem: {file: secrets/cert.pem}
  key.pem: {file: secrets/key.pem}
  nats-credentials: {file: secrets/nats-credentials}
  nats-system-credentials: {file: secrets/nats-system-credentials}
  nats-users.conf: {file: secrets/nats-users.conf}
  nats-cert.pem: {file: secrets/nats-cert.pem}
  nats-key.pem: {file: secrets/nats-key.pem}

volumes:
  nats-0:
  nats-1:
  nats-2:
  shard-0-a:
  shard-1-a:
  shard-0-b:
  shard-1-b:
