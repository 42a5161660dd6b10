# From the project's root: docker build -f examples/deploy/Dockerfile -t warchain .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /installed

FROM debian:bookworm-slim
COPY --from=build /installed/bin/warchain /usr/local/bin/
COPY examples/deploy/validators.sh /usr/local/bin/
RUN useradd --system --uid 4737 warchain && install -d -o warchain /data /founding
USER warchain
ENV WARCHAIN_REPO=/data
VOLUME /data
EXPOSE 4737/tcp 4737/udp 8469 8470 8471
CMD ["warchain", "serve", "--http", "0.0.0.0:8470", "--replay", "0.0.0.0:8471"]
