"""Asks for each kind of edit that the facts call for. Its last line of output is JSON."""

import json
import sys
import traceback

from . import loading, options, passes, piles, placing, rows, sizes, switches
from .request import attempt, conduct, facts, proposals

_is_own_loop = not facts.accumulates_by[0]
_in_32_bits = facts.is_32_bit and not conduct.has_16_bits
_is_too_big = facts.is_short and not facts.leaks
_weights_matter = _is_too_big and 4 * facts.weight_bytes * (1 + facts.trains) >= facts.needs
_step_matters = _is_too_big and 10 * facts.step_bytes_at_peak >= facts.needs

# The least harmful come first, where their effects are alike.
for _applies, _propose in [
    (True, placing.propose_keeping_visible_devices),
    (True, placing.propose_one_visible_gpu),
    (True, placing.propose_sparing_workers),
    (True, placing.propose_shared_graph_pool),
    (True, placing.propose_host_buffers),
    (True, piles.propose_for_piles),
    (facts.is_short and conduct.ended, passes.propose_no_grad),
    (10 * facts.kv_cache_bytes >= facts.needs, switches.propose_no_cache),
    (facts.is_short, options.propose_options),
    (facts.is_short, switches.propose_own_switches),
    (_step_matters, loading.propose_fused_attention),
    (_is_too_big, rows.propose_pieces),
    (_is_too_big and not facts.has_several_gpus, loading.propose_parking),
    (_is_too_big, loading.propose_sharding_by_layer),
    (_step_matters and facts.trains, passes.propose_checkpointing),
    (_is_too_big, sizes.propose_sizes),
    (_step_matters and _in_32_bits and _is_own_loop, passes.propose_autocast),
    (
        _weights_matter
        and _in_32_bits
        and _is_own_loop
        and not facts.loading_line
        and (facts.has_bfloat16 or not facts.trains),
        loading.propose_half_weights,
    ),
    (_weights_matter, loading.propose_other_loading),
]:
    try:
        with attempt:
            if _applies:
                _propose()
    except Exception:  # A fault in one kind of edit must not cost the others.
        traceback.print_exc(file=sys.stdout)
print(json.dumps(proposals))
