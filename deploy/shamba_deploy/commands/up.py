"""`shamba up`."""

from shamba_deploy import logs
from shamba_deploy.assembly import whole_service
from shamba_deploy.broker import MqttSettings
from shamba_deploy.http_server import HttpSettings
from shamba_deploy.service_options import Host, HttpPort, MqttPort, listener
from shamba_deploy.terminal import Home, new_app
from shamba_featurestore import Store

app = new_app()


@app.command()
def up(
    home: Home = None, host: Host = None, mqtt_port: MqttPort = None, http_port: HttpPort = None
) -> None:
    """Run the broker, intake, windows, scoring, API and console, until Ctrl-C or SIGTERM."""
    logs.configure()
    store = Store(home)
    mqtt = listener(store.settings.section("mqtt", MqttSettings), host, mqtt_port)
    http = listener(store.settings.section("http", HttpSettings), host, http_port)
    service, at = whole_service(store, mqtt, http)
    with service.running():
        if service.wait_until_ready():
            print(f"Shamba is up: {at.url}, MQTT on {at.mqtt_host}:{at.mqtt_port}.", flush=True)
        service.ending.wait()
