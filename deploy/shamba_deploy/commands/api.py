"""`shamba api`."""

from shamba_deploy import scale_out
from shamba_deploy.service_options import Host, HttpPort
from shamba_deploy.terminal import Home, new_app

app = new_app()


@app.command()
def api(home: Home = None, host: Host = None, http_port: HttpPort = None) -> None:
    """Serve the API and the console. Run any number."""
    scale_out.serve(scale_out.api, home, host, http_port)
