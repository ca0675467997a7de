"""Compares cuGetProcAddress with the driver's exports, for arguments SYMBOL:NAME:VERSION."""

import ctypes
import json
import sys
from ctypes import byref, c_int, c_uint64, c_void_p

from driver import check, cuda

PER_THREAD_STREAM = 2


def resolve(name, version, flags):
    function = c_void_p()
    result = cuda.cuGetProcAddress_v2(
        name.encode(), byref(function), version, c_uint64(flags), None
    )
    return None if result else function.value


check(cuda.cuInit(0))
newest = c_int()
check(cuda.cuDriverGetVersion(byref(newest)))
rows = [(s, name, int(since)) for s, name, since in (word.split(":") for word in sys.argv[1:])]
answers = {}
for symbol, name, since in rows:
    if since > newest.value:
        continue
    flags = [PER_THREAD_STREAM] if symbol.endswith(("_ptsz", "_ptds")) else [0, 1]
    until = min([v for _, n, v in rows if n == name and v > since], default=newest.value + 1)
    versions = range(since, min(until, newest.value + 1), 10)
    found = {resolve(name, version, flag) for version in versions for flag in flags} - {None}
    export = ctypes.cast(getattr(cuda, symbol, None), c_void_p).value
    answers[symbol] = {
        "exported": export is not None,
        "resolved_addresses": len(found),
        "equals_export": found == {export},
        "addresses_in_all": len((found | {export}) - {None}),
    }
print(json.dumps(answers))
