"""How decisions and their errors fall on different groups of applicants."""
