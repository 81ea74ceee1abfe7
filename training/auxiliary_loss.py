"""A head that guesses the next player's hand, with its loss: python training/auxiliary_loss.py"""

import typer
from torch import nn

from elfer_env import STATE, evaluate
from elfer_env.training import SelfPlay, train


class Network(nn.Module):
    def __init__(self, inputs, actions):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU())
        self.policy, self.value = nn.Linear(64, actions), nn.Linear(64, 1)

    def forward(self, observations):
        hidden = self.body(observations)
        return self.policy(hidden), self.value(hidden), hidden  # the third is in `outputs.extras`


class GuessTheFits(SelfPlay):
    """Also learns how many fitting cards the next player holds. Only the loss sees that hand."""

    class Config(SelfPlay.Config):
        guess_weight: float = 0.1

    def make_heads(self):
        return {"guess": nn.Linear(64, 1)}

    def remember(self, rows, outputs):
        state = STATE.split(self.games.state(rows))
        return {"their_fits": ((state["holder"] == 2) * state["fits"]).sum(1, dtype="float32")}

    def loss(self, batch, outputs):
        loss, metrics = super().loss(batch, outputs)
        guess = self.heads["guess"](outputs.extras[0])[:, 0]
        miss = nn.functional.mse_loss(guess, batch["their_fits"])
        return loss + self.config.guess_weight * miss, metrics | {"guess_loss": miss}


def stop_when_good(run):
    if run.curve[-1]["win_rate"] > 0.6:
        run.stop()


def main(steps: int = 1_000_000, out: str = "runs/auxiliary_loss"):
    own = {"network": Network, "trainer": GuessTheFits, "callbacks": [stop_when_good]}
    sizes = {"batch_size": 8192, "minibatch_size": 1024, "eval_points": 5}
    train(players=2, steps=steps, encoding="compact", out=out, **own, **sizes)
    result = evaluate(f"trusted:{out}", "random", players=2, games=2000)
    print(f"{result.win_rate:.1%} against random; the loss is in {out}/metrics.csv")


if __name__ == "__main__":
    typer.run(main)
