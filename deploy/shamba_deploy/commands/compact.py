"""`shamba compact`."""

from shamba_deploy.terminal import Home, Json, emit, new_app
from shamba_featurestore import Store, upkeep

app = new_app()


@app.command()
def compact(home: Home = None, as_json: Json = False) -> None:
    """Merge small files and delete the old ones now. A running service does this by itself."""
    store = Store(home)
    store.require_home()
    upkeep.compact(store)
    sizes = [
        {
            "table": table.spec.name,
            "files": len(files := table.files()),
            "rows": sum(file.rows for file in files),
            "bytes": sum(file.size for file in files),
        }
        for table in store.tables()
    ]
    emit(sizes, as_json=as_json)
