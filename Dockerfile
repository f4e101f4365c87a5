FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w" -o /parley ./cmd/parley

# Running clients' programs takes a shell, so this is not an empty image.
FROM debian:12-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /parley /usr/local/bin/parley
RUN useradd --system --create-home --home-dir /var/lib/parley parley
USER parley
ENV XDG_DATA_HOME=/var/lib
VOLUME /var/lib/parley
EXPOSE 8470
ENTRYPOINT ["parley"]
CMD ["serve", "--config", "/etc/parley/parley.yaml"]
