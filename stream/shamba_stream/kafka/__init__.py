"""The scaled-out runner: a bridge into Kafka, and Faust workers that read from it."""
