"""Many prompts, or one large vote, over a Ray cluster. It takes `pip install 'bough-llm[ray]'`.

A `Pool` has an actor for each copy of the model:

    ray.init(address="auto")
    with Pool("HuggingFaceTB/SmolLM2-135M-Instruct") as pool:
        for result in pool.map(questions, prefix=handbook, max_tokens=64):
            print(result.error or result.best.text)
"""

from ._pool import Pool
from ._worker import Result

__all__ = ["Pool", "Result"]
