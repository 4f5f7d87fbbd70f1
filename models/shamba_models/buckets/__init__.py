"""Risk buckets: customers who are alike, found by k-means and described in words."""
