"""Models of application forms and other loan tables.

Import from the modules.
`fields`, `manifest` and `scorer` need no scikit-learn: serving uses them.
"""
