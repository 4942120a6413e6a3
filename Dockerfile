# `make image` builds the same images without Docker, in hack/image; change the two together.
#
#   docker build -t jsonnet-controller .                       the binary alone
#   docker build -t jsonnet-controller:bash --target bash .    with bash and coreutils, for hooks
ARG BASE=debian:13-slim

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=devel
RUN VERSION=$VERSION hack/build.sh "linux/$TARGETARCH" /out/usr/local/bin/jsonnet-controller \
 && ln -s jsonnet-controller /out/usr/local/bin/wait_for.sh \
 && ln -s jsonnet-controller /out/usr/local/bin/bash-operator \
 && mkdir -p /out/etc/jsonnet-controller \
 && mkdir -m 1777 /out/tmp

FROM $BASE AS bash
COPY --from=build /out/ /
WORKDIR /etc/jsonnet-controller
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/jsonnet-controller"]

FROM scratch AS plain
COPY --from=build /out/ /
ENV PATH=/usr/local/bin:/usr/bin:/bin
WORKDIR /etc/jsonnet-controller
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/jsonnet-controller"]
