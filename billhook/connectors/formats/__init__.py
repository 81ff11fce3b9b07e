"""From the bytes of a Kafka message or an HTTP body to records."""
