"""Between Rx, `async for` and blocking code."""
