"""Neural series classifiers. They train with torch, and are served without it."""
