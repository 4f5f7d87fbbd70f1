"""The book beside the scores: accounts, figures, lists and exports."""
