"""Where a daemon keeps its log and checkpoints: a folder, or Kafka."""
