"""`shamba scorer`."""

from shamba_deploy import scale_out
from shamba_deploy.scale_out import OwnPort
from shamba_deploy.service_options import Host
from shamba_deploy.terminal import Home, new_app

app = new_app()


@app.command()
def scorer(home: Home = None, host: Host = None, http_port: OwnPort = 8003) -> None:
    """Keep every customer's score up to date. A second one is a standby."""
    scale_out.serve(scale_out.scorer, home, host, http_port)
