"""The lending officer's console: pages rendered on the server, with no build step and no CDN."""
