"""Trains a language model on graded positions with TRL's GRPO: python training/grpo.py

It needs `pip install trl`. The defaults are for a CPU. On a GPU, raise --steps and --layers.
"""

import torch
import typer
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

from elfer_env.evaluation import grade
from elfer_env.text import Reply, TextAgent, graded_reward, position_prompts

#: A very small model talks on and names no move, so every reply is begun for it.
BEGINNING, TOKENS = "Move:", 5


def begun(tokenizer, messages):
    text = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    return text + BEGINNING


def reward(completions, **columns):
    return graded_reward([BEGINNING + each for each in completions], **columns)


def measure(model, tokenizer, count):
    """On held-out positions, with the likeliest reply and no second try."""

    @torch.no_grad()
    def reply(messages):
        prompt = tokenizer(begun(tokenizer, messages), return_tensors="pt").to(model.device)
        read = prompt.input_ids.shape[1]
        new = model.eval().generate(**prompt, max_new_tokens=TOKENS, do_sample=False)[0, read:]
        return Reply(BEGINNING + tokenizer.decode(new, skip_special_tokens=True), read, len(new))

    result = grade(TextAgent(reply, retries=0), count)
    loss = "{mean:.2%} ({low:.2%} to {high:.2%})".format(**result["loss"])
    return f"loss {loss}, legal moves {1 - result['illegal_rate']:.0%}"


def main(
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    steps: int = 40,
    layers: int = 8,
    count: int = 100,
    out: str = "runs/grpo",
):
    tokenizer = AutoTokenizer.from_pretrained(model)
    network = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    print("before:", measure(network, tokenizer, count), flush=True)

    network.requires_grad_(False)  # only the last layers learn, which halves a step's time
    network.model.layers[-layers:].requires_grad_(True)
    data = [each | {"prompt": begun(tokenizer, each["prompt"])} for each in position_prompts(steps)]
    config = GRPOConfig(
        out,
        max_steps=steps,
        per_device_train_batch_size=4,
        num_generations=4,
        max_completion_length=TOKENS,
        learning_rate=1e-4,
        use_cpu=not torch.cuda.is_available(),
        bf16=False,
        activation_checkpointing=False,
        save_strategy="no",
        report_to="none",
    )
    trainer = GRPOTrainer(
        network, reward, config, train_dataset=Dataset.from_list(data), processing_class=tokenizer
    )
    trainer.train()
    trainer.save_model()
    print("after:", measure(network, tokenizer, count))


if __name__ == "__main__":
    typer.run(main)
