"""A C program may fill in a struct by position, so a new member must come after those that were released."""

import re

from conftest import ROOT

# The structs that a program fills in, as release 1 had them.
RELEASED = {
    "znear_batch": "changes count now",
    "znear_change": "action count ids points columns column_count ttl_ms expires_at if_absent where if_newer regions",
    "znear_client_change": "action ids points columns column_count ttl_ms expires_at if_absent where if_newer regions",
    "znear_client_column": "name ints doubles texts absent",
    "znear_client_config": "dimension metric p kind text_ids fields field_count tuning",
    "znear_client_field": "name type indexed",
    "znear_client_filter": "expression parameters parameter_count",
    "znear_client_ids": "numbers texts count",
    "znear_client_options": "timeout_ms token tls_ca insecure stale",
    "znear_client_points": "values count dimension geo",
    "znear_client_polytope": "dimension halfspaces count eps facets",
    "znear_client_query": "from from_id k eps capped within where select paged after recall checks",
    "znear_client_range": "regions where select",
    "znear_client_regions": "centres radius radii lows highs outside eps",
    "znear_client_select": "points all_fields expiry stats fields field_count",
    "znear_client_text": "bytes size",
    "znear_client_tuning": "eps facets trees variant recall",
    "znear_client_value": "type integer real text",
    "znear_column": "name type ints doubles texts absent",
    "znear_config": "dimension metric p kind text_ids fields field_count next_id clock clock_context tuning "
    "rebuilds_in_tidy room room_context",
    "znear_field": "name type indexed",
    "znear_filter": "expression parameters parameter_count",
    "znear_ids": "numbers texts",
    "znear_polytope_config": "dimension halfspaces count eps facets max_steps max_bytes watch",
    "znear_query": "k eps capped within where except select paged after scope watch recall checks",
    "znear_range": "regions where select watch now sample",
    "znear_rays": "origin directions count watch",
    "znear_regions": "shape count centres radii lows highs outside eps",
    "znear_select": "points expiry blocks all_fields fields field_count max_bytes",
    "znear_text": "bytes size",
    "znear_tuning": "eps facets trees variant recall",
    "znear_value": "type integer real text",
    "znear_watch": "stop context",
}


def public_structs():
    """The members of each public struct, in order."""
    text = "".join(path.read_text() for folder in ("lib", "client") for path in (ROOT / folder / "include").glob("*.h"))
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    text = re.sub(r"\(\*(\w+)\)\(.*?\)", r"\1", text)  # a pointer to a function
    text = re.sub(r"union \{\s*([^;]*;).*?\};", r"\1", text, flags=re.DOTALL)  # A position reaches only its first.
    bodies = re.findall(r"^typedef struct (\w+) \{(.*?)^\}", text, re.DOTALL | re.MULTILINE)
    return {name: re.findall(r"(\w+)[,;]", body) for name, body in bodies}


def test_released_members_keep_their_positions():
    structs = public_structs()
    assert {name: " ".join(structs[name][: len(members.split())]) for name, members in RELEASED.items()} == RELEASED
