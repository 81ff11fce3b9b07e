"""Record formats, files, Kafka and SQLite."""
