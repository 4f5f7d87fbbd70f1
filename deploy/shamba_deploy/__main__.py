"""`python -m shamba_deploy` is the `shamba` command."""

import sys

from shamba_deploy.cli import main

sys.exit(main())
