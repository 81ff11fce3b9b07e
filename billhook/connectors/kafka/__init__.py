"""Kafka clients: reaching a cluster, and reading and writing its topics."""
