"""Lending decisions: frozen when made, open to appeal, and read back for the backtest."""
