"""The game for language models: a prompt, a parser, an agent, and puzzles with exact answers."""

from elfer_env.agents.text import CutOff, TextAgent, parse_reply
from elfer_env.evaluation.puzzles import puzzle_reward, puzzles, score_puzzles
from elfer_env.render.prompt import PROMPT_VERSION, prompt

__all__ = [
    "PROMPT_VERSION",
    "CutOff",
    "TextAgent",
    "parse_reply",
    "prompt",
    "puzzle_reward",
    "puzzles",
    "score_puzzles",
]
