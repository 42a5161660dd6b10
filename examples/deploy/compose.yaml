# Four validators on one machine, to try a chain out. A real consortium runs each at its own institution.
name: warchain

x-validator: &validator
  build: {context: ../.., dockerfile: examples/deploy/Dockerfile}
  restart: unless-stopped
  command: [validators.sh, north, south, east, west]
  # The socket appears once the chain is joined. A put before that would start a chain of its own.
  healthcheck: {test: [CMD, test, -S, /data/run/socket], interval: 2s, retries: 60}

services:
  north:
    <<: *validator
    hostname: north
    volumes: ["north:/data", "founding:/founding"]
    ports: ["127.0.0.1:8469:8469", "127.0.0.1:8470:8470", "127.0.0.1:8471:8471"]
  south:
    <<: *validator
    hostname: south
    volumes: ["south:/data", "founding:/founding"]
  east:
    <<: *validator
    hostname: east
    volumes: ["east:/data", "founding:/founding"]
  west:
    <<: *validator
    hostname: west
    volumes: ["west:/data", "founding:/founding"]

volumes:
  north:
  south:
  east:
  west:
  # Public keys and the genesis file. Each secret key stays in its own volume.
  founding:
