# From the top of the checkout: docker build -f deploy/Dockerfile -t pybpfprof .
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
WORKDIR /source
COPY tests/packages/build.txt ./
RUN apt-get update && sed 's/#.*//' build.txt | DEBIAN_FRONTEND=noninteractive \
    xargs apt-get install -y --no-install-recommends make ca-certificates
COPY . ./
RUN make -j"$(nproc)" CFLAGS=-O2 LDFLAGS=-s && install -D -t /image/usr/bin build/pybpfprof
# The program's libraries, the public CAs for pushes, and terminal descriptions for `top`.
RUN ldd build/pybpfprof | grep -o '/[^ ]*' | xargs cp --parents -L -t /image \
    /etc/ssl/certs/ca-certificates.crt && cp --parents -r /lib/terminfo /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin
ENTRYPOINT ["pybpfprof"]
CMD ["agent"]
