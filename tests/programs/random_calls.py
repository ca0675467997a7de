"""Makes random driver calls, and prints what the documented rules say is left, by function."""

import collections
import json
import random
import sys
from ctypes import byref, c_uint64, c_void_p

from driver import MiB, arguments, check, cuda, map_at, physical, release, reserve, unmap, use

chance = random.Random(int(sys.argv[1]))
contexts = [(use(ordinal), ordinal, "primary") for ordinal in (0, 1)]
blocks = []
pieces = []


def keep(kind, call, context, owner):
    blocks.append({"kind": kind, "call": call, "ordinal": context[1], "owner": owner})


def linear(context):
    call = arguments(chance.randrange(1, 4 * MiB))
    check(cuda.cuMemAlloc_v2(*call))
    keep("linear", call, context, context)


def managed(context):
    call = arguments(chance.randrange(1, 4096))
    check(cuda.cuMemAllocManaged(*call, 1))
    keep("managed", call, context, context)


def pinned(context):
    call = arguments(chance.randrange(1, 4096))
    check(cuda.cuMemHostAlloc(*call, 0))
    keep("pinned", call, context, context)


def pooled(context):
    call = arguments(chance.randrange(1, 4 * MiB))
    check(cuda.cuMemAllocAsync(*call, None))
    keep("pooled", call, context, None)


def free(context):
    if blocks:
        block = blocks.pop(chance.randrange(len(blocks)))
        call = cuda.cuMemFreeHost if block["kind"] == "pinned" else cuda.cuMemFree_v2
        check(call(block["call"][0]._obj))
    assert cuda.cuMemFree_v2(c_uint64(12345)) != 0


def virtual(context):
    call = physical(2 * MiB, context[1])
    check(cuda.cuMemCreate(*call))
    pieces.append({"call": call, "ordinal": context[1], "handles": 1, "mappings": []})


def handle(context):
    if not pieces:
        return
    piece, action = chance.choice(pieces), chance.choice(["map", "unmap", "retain", "release"])
    if action == "map" and piece["handles"]:
        piece["mappings"].append(reserve(2 * MiB))
        map_at(piece["mappings"][-1], piece["call"])
    elif action == "unmap" and piece["mappings"]:
        unmap(piece["mappings"].pop(), 2 * MiB)
    elif action == "retain" and piece["mappings"]:
        check(cuda.cuMemRetainAllocationHandle(piece["call"][0], c_void_p(piece["mappings"][0])))
        piece["handles"] += 1
    elif action == "release" and piece["handles"]:
        release(piece["call"])
        piece["handles"] -= 1
    if not piece["handles"] and not piece["mappings"]:
        pieces.remove(piece)


def create(context):
    if len(contexts) < 6:
        contexts.append((c_void_p(), context[1], "created"))
        check(cuda.cuCtxCreate_v2(byref(contexts[-1][0]), 0, context[1]))


def end(context):
    blocks[:] = [block for block in blocks if block["owner"] is not context]
    contexts.remove(context)
    if context[2] == "created":
        check(cuda.cuCtxDestroy_v2(context[0]))
    else:
        check(cuda.cuDevicePrimaryCtxReset_v2(context[1]))
        contexts.append((use(context[1]), context[1], "primary"))


calls = [linear, managed, pinned, pooled, free, virtual, handle, create, end]
for call in chance.choices(calls, [30, 10, 10, 10, 40, 10, 60, 2, 1], k=3000):
    context = chance.choice(contexts)
    check(cuda.cuCtxSetCurrent(context[0]))
    call(context)

left = collections.Counter()
for block in blocks:
    left[f"{block['kind']} {block['ordinal']}"] += block["call"][1].value
for piece in pieces:
    left[f"virtual {piece['ordinal']}"] += 2 * MiB
print(json.dumps(left))
