"""The filter of the viriformat crate, which bullet's users keep in a TOML file, as options of `Skip`.

Most keys are options under the same name. Four are not: `min_ply` and `filter_check` are our `early_ply` and `check`,
and `random_fen_skipping` and `material_count_filtered` only switch another key on.
"""

from typing import Any

from datapipe import checks
from datapipe.board.record import MAX_PLY

NO_LIMIT = (1 << 32) - 1
"""The largest number that a key takes, with which the crate turns a limit off."""

DEFAULTS: dict[str, Any] = {
    "min_ply": 16,
    "min_pieces": 4,
    "max_eval": 31339,
    "filter_tactical": True,
    "filter_check": True,
    "filter_castling": False,
    "max_eval_incorrectness": NO_LIMIT,
    "random_fen_skipping": False,
    "random_fen_skip_probability": 0.0,
    "wdl_filtered": False,
    "wdl_model_params_a": (6.87155862, -39.65226391, 90.68460352, 170.66996364),
    "wdl_model_params_b": (-7.19890710, 56.13947185, -139.91091183, 182.81007427),
    "material_min": 17,
    "material_max": 78,
    "mom_target": 58,
    "wdl_heuristic_scale": 1.5,
    "material_count_filtered": False,
    "material_count_probabilities": (0.0,) * 33,
}


def skip_options(table: dict[str, Any]) -> dict[str, Any]:
    """What a filter's keys change in the preset "none". `Skip` checks the values that are passed on as they are."""
    for key, value in table.items():
        if key not in DEFAULTS:
            raise ValueError(f"viriformat's filter has no key {key!r}{checks.suggestion(key, DEFAULTS)}")
        if isinstance(DEFAULTS[key], bool) and not isinstance(value, bool):
            raise TypeError(f"{key} must be true or false, not {value!r}")
    options = DEFAULTS | table
    min_ply = checks.whole_number("min_ply", options.pop("min_ply"), 0, NO_LIMIT)
    options["early_ply"] = min(min_ply - 1, MAX_PLY) if min_ply else None
    options["check"] = options.pop("filter_check")
    if not options.pop("random_fen_skipping"):
        del options["random_fen_skip_probability"]
    if not options.pop("material_count_filtered"):
        del options["material_count_probabilities"]
    for limit in ("max_eval", "max_eval_incorrectness"):
        if options[limit] == NO_LIMIT:
            del options[limit]
    return options
