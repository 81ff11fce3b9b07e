"""The model. It takes values and returns values: no sockets, threads or clocks."""
