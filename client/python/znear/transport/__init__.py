"""Sockets and retries. `blocking` and `event_loop` supply the two ways of waiting, and share all the rest."""
