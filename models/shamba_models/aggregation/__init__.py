"""From day scores to one probability a customer. Training and serving share every step.

`rolling` pools days into evidence, `facts` fetches payments and survey answers, and `stage` joins
the two. `fitting` chooses their parameters, and is the only module that serving leaves alone.
"""
