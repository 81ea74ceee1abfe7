"""Win rates with intervals, tournaments and reports, all on deals that training never draws."""

from elfer_env.agents.errors import AgentError
from elfer_env.evaluation.head_to_head import Evaluation, evaluate
from elfer_env.evaluation.reports.api import report
from elfer_env.evaluation.run_log import RunLog
from elfer_env.evaluation.tournaments import payoff_matrix, tournament

__all__ = [
    "AgentError",
    "Evaluation",
    "RunLog",
    "evaluate",
    "payoff_matrix",
    "report",
    "tournament",
]
