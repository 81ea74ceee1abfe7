"""Who sits where."""

from collections.abc import Callable, Mapping
from typing import Any

from elfer_env.agents.loading.registry import default_opponent
from elfer_env.core.rules import Rules, rules_from
from elfer_env.errors import ElferError


def seat_order(rules: Rules, opponents: int = 1) -> list[int]:
    """From the agent's own seat on: 0 where it sits, and 1, 2, ... for that many `opponents`.

    It has every seat of its side. One opponent has all the others, or each has one.
    """
    others = [seat for seat in range(rules.players) if seat not in rules.sides[0]]
    if opponents not in (1, len(others)):
        raise ElferError(f"name one opponent or {len(others)}, not {opponents}")
    places = {seat: 1 + place % opponents for place, seat in enumerate(others)}
    return [places.get(seat, 0) for seat in range(rules.players)]


def with_players(rule_fields: Mapping[str, Any], against: Any) -> dict[str, Any]:
    """An opponent for each seat says how many play, unless that is given."""
    count = len(against) if isinstance(against, list | tuple) else 1
    is_open = count > 1 and rule_fields.get("players") is None
    return {**rule_fields, "players": count + 1} if is_open else {**rule_fields}


def opponents_at(
    against: Any, rules: Rules | None, rule_fields: Mapping[str, Any], owner: Callable[..., Any]
) -> tuple[Rules, list[Any], list[int]]:
    """The rules, the opponents and their `seat_order`. `against` is one agent, a list or None."""
    rules = rules_from(rules, rule_fields if rules else with_players(rule_fields, against), owner)
    against = default_opponent(rules) if against is None else against
    others = [*against] if isinstance(against, list | tuple) else [against]
    return rules, others, seat_order(rules, len(others))
