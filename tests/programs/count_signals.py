"""Waits for SIGINT or SIGTERM, and exits with 40 plus the number of them that it got."""

import os
import signal
import time

reader, writer = os.pipe2(os.O_NONBLOCK)
signal.set_wakeup_fd(writer)
seen = []
for number in [signal.SIGINT, signal.SIGTERM]:
    signal.signal(number, lambda *_: seen.append(1))
print("ready", flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.5)
exit(40 + len(os.read(reader, 100)))
