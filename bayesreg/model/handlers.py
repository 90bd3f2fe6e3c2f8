"""Running NumPyro programs from several threads."""

import threading

# NumPyro has one stack of handlers for all threads, so whoever runs a program holds this.
HANDLER_LOCK = threading.RLock()
