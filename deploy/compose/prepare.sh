#!/bin/sh
# Make the passwords, certificates and settings that compose.yaml needs. Run it once.
set -eu
umask 077
cd "$(dirname "$0")"

name=${1:-}
case $name in
    "" | -* | *[!A-Za-z0-9.-]*)
        echo "Give the name or IPv4 address at which gateways reach this machine: $0 mqtt.example.org" >&2
        exit 1 ;;
    *[!0-9.]*) public="DNS:$name" ;;
    *) public="IP:$name" ;;
esac
if [ -e .env ]; then
    echo "$PWD/.env exists, and new passwords would lock you out of your data. Nothing was changed." >&2
    exit 1
fi

mkdir -p files home/broker home/mosquitto home/prometheus
sed "s/PUBLIC_HOST/$name/" shamba.toml > home/shamba.toml
openssl rand -hex 24 > home/metrics.token

# Your own authority, and long lives: nobody will visit a gateway to give it a new certificate.
certify() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "$@"
}
certify -days 7300 -subj "/CN=Shamba authority" -keyout ca.key -out home/ca.pem \
    -addext "keyUsage=critical,keyCertSign"
certify -days 3650 -subj "/CN=Shamba broker" -keyout home/broker/key.pem -out home/broker/cert.pem \
    -CA home/ca.pem -CAkey ca.key -addext "basicConstraints=critical,CA:FALSE" \
    -addext "subjectAltName=$public,DNS:mosquitto,IP:127.0.0.1"

# Containers run as the owner of these files, who is never root.
owner=$(id -u):$(id -g)
if [ "$(id -u)" = 0 ]; then
    owner=10001:10001
    chown -R "$owner" files home
fi

cat > .env <<END
SHAMBA_USER=$owner
SHAMBA_METRICS_TOKEN=$(cat home/metrics.token)
POSTGRES_PASSWORD=$(openssl rand -hex 24)
S3_ACCESS_KEY=$(openssl rand -hex 10)
S3_SECRET_KEY=$(openssl rand -hex 24)
END
echo "Ready. Keep a safe copy of .env, ca.key and home/, then run: docker compose up --build --detach"
