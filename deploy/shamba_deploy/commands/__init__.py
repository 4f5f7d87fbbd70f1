"""One module for each command of `shamba`, imported only when it is run."""
