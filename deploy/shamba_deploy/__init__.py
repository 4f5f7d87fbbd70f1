"""Put the parts together: the `shamba` command, the embedded broker and the demo."""
