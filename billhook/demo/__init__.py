"""The data that `billhook demo` plays: real Spambase figures, and generated mail."""
