"""State on Kafka, shared by the daemons of a consumer group."""
