# From the repository's root: docker build -f deploy/Dockerfile --build-arg VERSION=v1.2.3 -t counterd .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X counterd/base/version.release=${VERSION}" -o /counterd ./cmd/counterd \
    && mkdir /data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /counterd /usr/local/bin/counterd
COPY --from=build --chown=65532:65532 /data /data
# On this address the server starts only with a token, or with --no-auth.
ENV COUNTERD_DATA=/data COUNTERD_LISTEN=0.0.0.0:7070
VOLUME /data
EXPOSE 7070
ENTRYPOINT ["/usr/local/bin/counterd"]
CMD ["serve"]
