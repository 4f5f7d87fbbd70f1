"""`python -m shamba_edge_agent` is `shamba-agent`."""

import sys

from shamba_edge_agent.cli import main

sys.exit(main())
