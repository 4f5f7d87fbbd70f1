"""The SQLite file that keeps readings until the store has them."""
