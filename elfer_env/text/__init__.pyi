from .agent import TextAgent as TextAgent
from .dialogue import CutOff as CutOff
from .dialogue import parse_reply as parse_reply
from .prompts import PROMPT_VERSION as PROMPT_VERSION
from .prompts import prompt as prompt
from .puzzle_sets import puzzle_reward as puzzle_reward
from .puzzle_sets import puzzles as puzzles
from .puzzle_sets import score_puzzles as score_puzzles
