"""One agent for each question. They share the prompt with the tools, and take their turns together.

python examples/python/parallel_agents.py HuggingFaceTB/SmolLM2-135M-Instruct \
    "What is the weather in Oslo?" "What is the weather in Lima?"
"""

import sys
from typing import Any, Literal

from pydantic import BaseModel, Field

import bough


class get_weather(BaseModel):
    """Gets the current weather in a city."""

    city: str = Field(max_length=40)

    def run(self) -> str:
        return f"{10 + len(self.city)} degrees and rain in {self.city}"  # a pretended forecast


if len(sys.argv) < 3:
    sys.exit("usage: parallel_agents.py MODEL QUESTION...")
name, *questions = sys.argv[1:]
chats: list[list[dict[str, Any]]] = [[{"role": "user", "content": text}] for text in questions]
TOOLS, NO_THINKING = [get_weather], {"enable_thinking": False}

with bough.Model(name) as model, bough.Tree(model) as tree:
    root = tree.root(sampling=bough.Sampling(temperature=0))
    root.chat(chats[0], tools=TOOLS, variables=NO_THINKING)
    agents = root.forks(len(chats))

    def take_turns(choice: Literal["required", "none"]) -> list[bough.Reply]:
        for agent, chat in zip(agents, chats, strict=True):
            prompt = tree.template.lay_out(chat, tools=TOOLS, variables=NO_THINKING)
            agent.set_prompt(prompt)  # reads only what the agent does not have yet
        form = bough.ReplyForm(
            tree.template, tools=TOOLS, tool_choice=choice, max_calls=1, reasoning=prompt.reasoning
        )
        return [form.parse(each.tokens) for each in tree.generate(agents, 48, grammar=form.grammar)]

    # A small model seldom decides on a call by itself. With a larger one, use "auto".
    for chat, reply in zip(chats, take_turns("required"), strict=True):
        chat.append(reply.message)
        for call in reply.calls:
            if call.complete:
                print(call.name, call.arguments)
                chat.append(call.result(get_weather.model_validate_json(call.arguments).run()))
    for reply in take_turns("none"):
        print(reply.content)
    unshared = sum(agent.n_tokens for agent in agents)
    print(f"{tree.count_cells(agents)} cells for {unshared} tokens", file=sys.stderr)
