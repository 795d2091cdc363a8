# docker compose -f deploy/compose.yaml up -d
name: znear

services:
  znear:
    build: ..
    image: localhost/znear
    pull_policy: build
    restart: unless-stopped
    # Other services reach it as znear:7411. Outside, only this machine does.
    ports:
      - 127.0.0.1:7411:7411
    volumes:
      - data:/var/lib/znear
    # A stop may write a snapshot.
    stop_grace_period: 5m
    read_only: true
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true

volumes:
  data:
