"""Every call of the client, written once, as a coroutine that waits only through its Connection.

These classes are znear.aio's own. On a blocking connection their coroutines never suspend, so the blocking client runs
each to its end in one step. Nothing here may therefore use asyncio, or be an async generator, which a running loop
would adopt.
"""
