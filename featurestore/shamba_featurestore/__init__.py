"""Tables, settings, the loan book, imports and snapshots."""
