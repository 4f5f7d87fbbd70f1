"""OpenPAYGO Metrics, by `Specifications.md` in github.com/openpaygo/metrics."""
