"""`shamba worker`."""

from shamba_deploy import scale_out
from shamba_deploy.scale_out import OwnPort
from shamba_deploy.service_options import Host
from shamba_deploy.terminal import Home, new_app

app = new_app()


@app.command()
def worker(home: Home = None, host: Host = None, http_port: OwnPort = 8002) -> None:
    """Store batches from Kafka, window them into days and merge small files. Run any number."""
    scale_out.serve(scale_out.worker, home, host, http_port)
