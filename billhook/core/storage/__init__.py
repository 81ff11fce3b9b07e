"""The saved model: its bytes, its tags, and the migrations from earlier formats."""
