"""The way into the log, from Kafka and from HTTP."""
