"""Who sits where."""

from collections.abc import Callable, Mapping
from typing import Any

from elfer_env.agents.loading.registry import default_opponent
from elfer_env.core.rules import Rules, rules_from
from elfer_env.core.variants import VARIANTS, variant_name
from elfer_env.errors import ElferError


def check_partner(rules: Rules, partner: object) -> None:
    if partner is not None and not rules.setup.partners:
        raise ElferError(
            f"a partner is for the variant partners: in {rules.variant} each plays alone"
        )


def seat_order(rules: Rules, opponents: int = 1, has_partner: bool = False) -> list[int]:
    """From the agent's own seat on: 0 where it sits, and 1, 2, ... for that many `opponents`.

    One opponent has all the other sides' seats, or each has one. The agent has every seat of its
    own side, unless it `has_partner`, whose number comes last.
    """
    others = [seat for seat in range(rules.players) if seat not in rules.sides[0]]
    if opponents not in (1, len(others)):
        raise ElferError(f"name one opponent or {len(others)}, not {opponents}")
    places = {seat: 1 + place % opponents for place, seat in enumerate(others)}
    places |= dict.fromkeys(rules.sides[0][1:], 1 + opponents if has_partner else 0)
    return [places.get(seat, 0) for seat in range(rules.players)]


def with_players(rule_fields: Mapping[str, Any], against: Any) -> dict[str, Any]:
    """An opponent for each seat says how many play, unless that is given or they play in pairs."""
    count = len(against) if isinstance(against, list | tuple) else 1
    is_open = count > 1 and rule_fields.get("players") is None
    if is_open and not VARIANTS[variant_name(rule_fields.get("variant", "classic"))].partners:
        return {**rule_fields, "players": count + 1}
    return {**rule_fields}


def opponents_at(
    against: Any,
    rules: Rules | None,
    rule_fields: Mapping[str, Any],
    owner: Callable[..., Any],
    partner: Any = None,
) -> tuple[Rules, list[Any], list[int]]:
    """The rules, the opponents and then any `partner`, and their `seat_order`.

    `against` is one agent, a list or None.
    """
    rules = rules_from(rules, rule_fields if rules else with_players(rule_fields, against), owner)
    check_partner(rules, partner)
    against = default_opponent(rules) if against is None else against
    others = [*against] if isinstance(against, list | tuple) else [against]
    order = seat_order(rules, len(others), partner is not None)
    return rules, others if partner is None else [*others, partner], order
