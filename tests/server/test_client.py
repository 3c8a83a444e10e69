"""The official `openai` client, with models that give real answers."""

import base64
import json
from typing import Literal

import openai
import pydantic
import pytest
from drawing import BLUE, circle_png
from openai.types import Completion, CreateEmbeddingResponse
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from program import REAL_MODEL, bough, strict_json
from serving import CHAT, EMBEDDER, HELLO, TOOLS, forced, named, serve

FRANCE = "What is the capital of France?"
ASK = {"model": "gpt-4o", "messages": [{"role": "user", "content": FRANCE}], "temperature": 0}


@pytest.fixture(scope="module")
def real():
    with serve(REAL_MODEL, "-c", 1024) as server:
        yield server


def test_smollm_chats_as_run_does_whole_and_streamed(real):
    flags = ["--temp", 0, "--max-tokens", 7, "-t", 1, "--json"]
    run = strict_json(bough("run", "-m", REAL_MODEL, FRANCE, *flags).stdout)
    reply = real.client.chat.completions.create(**ASK, max_completion_tokens=7)
    text = reply.choices[0].message.content
    assert text == run["branches"][0]["text"] and "Paris" in text
    assert (reply.model, reply.choices[0].finish_reason) == (REAL_MODEL, "length")
    usage = reply.usage
    assert (usage.prompt_tokens, usage.completion_tokens) == (run["prompt_tokens"], 7)
    assert usage.total_tokens == usage.prompt_tokens + 7

    options = {"max_tokens": 7, "stream_options": {"include_usage": True}}
    *chunks, last = real.client.chat.completions.create(**ASK, **options, stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text
    assert last.usage.prompt_tokens_details.cached_tokens == usage.prompt_tokens


def test_smollm_with_parse_fills_a_pydantic_model(real):
    class Place(pydantic.BaseModel):
        city: Literal["Lima", "Oslo", "Paris"]

    reply = real.client.chat.completions.parse(**ASK, response_format=Place, max_tokens=40)
    assert reply.choices[0].message.parsed == Place(city="Paris")


def test_b31_smollm_calls_a_tool_and_reads_its_result(real):
    completions = real.client.chat.completions
    tools = [each | {"function": each["function"] | {"strict": True}} for each in TOOLS]
    ask = {"model": "any", "tools": tools, "temperature": 0}
    calling = ask | {"messages": HELLO, "tool_choice": "required", "max_tokens": 100}
    first = completions.create(**calling)
    message = first.choices[0].message
    (call,) = message.tool_calls
    assert (first.choices[0].finish_reason, message.content) == ("tool_calls", None)
    assert call.function.name == "water_bed"
    assert json.loads(call.function.arguments)["bed"] in range(1, 10)

    with completions.stream(**calling) as stream:
        (choice,) = stream.get_final_completion().choices
    (streamed,) = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", "")
    assert streamed.function.arguments == call.function.arguments and streamed.id != call.id

    def answer(result):
        outcome = {"role": "tool", "tool_call_id": call.id, "content": result}
        return completions.create(**ask, messages=[*HELLO, message, outcome], max_tokens=2)

    short, long = answer("wet"), answer("wet wet wet")
    assert long.usage.prompt_tokens == short.usage.prompt_tokens + 2
    assert short.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens
    assert short.choices[0].message.content and short.choices[0].message.tool_calls is None


def test_embeddings_put_like_with_like(server):
    texts = ["A cat sleeps on the sofa.", "A kitten naps on a couch.", "Tax forms are due."]
    reply = server.client.embeddings.create(model="any", input=texts)
    cat, kitten, tax = (item.embedding for item in reply.data)

    def dot(a, b):
        return sum(x * y for x, y in zip(a, b, strict=True))

    assert dot(cat, cat) == pytest.approx(1) and dot(cat, kitten) > 0.5 > 0.2 > dot(cat, tax)
    assert reply.model == EMBEDDER


def test_answers_pass_the_validation_of_the_clients_types(server):
    """The client itself builds its objects without any."""
    chat = {"logprobs": True, "top_logprobs": 2, "max_tokens": 3}
    calls = {"tools": TOOLS, "tool_choice": named("open_vent"), "max_tokens": 36}
    assert server.chat(**calls, seed=1)["choices"][0]["message"]["tool_calls"]
    for fields in chat, calls | {"seed": 1}:
        ChatCompletion.model_validate(server.chat(**fields), strict=True)
        for chunk in server.stream(CHAT, **fields, stream_options={"include_usage": True}):
            ChatCompletionChunk.model_validate(chunk, strict=True)
    Completion.model_validate(server.complete(logprobs=2, max_tokens=2), strict=True)
    CreateEmbeddingResponse.model_validate(
        server.ask("/v1/embeddings", {"input": "a"}), strict=True
    )


@pytest.mark.filterwarnings("ignore:deprecated")
def test_completions_models_and_errors(server):
    client = server.client
    chunks = client.completions.create(model="x", prompt="A", stream=True, extra_body=forced("b c"))
    assert "".join(chunk.choices[0].text for chunk in chunks) == "b c"
    names = [model.id for model in client.models.list()]
    assert names[:2] == ["quick.gguf", EMBEDDER] and len(names) == 3
    assert client.models.retrieve(EMBEDDER).id == EMBEDDER
    assert client.models.retrieve("gpt-4o").max_model_len == 8192
    with pytest.raises(openai.BadRequestError) as refused:
        client.chat.completions.create(model="x", messages=HELLO, temperature=3, stream=True)
    assert refused.value.param == "temperature"


def test_smolvlm_names_a_colour_and_reads_the_picture_once():
    def looking_at(url):
        parts = [{"type": "image_url", "image_url": {"url": url}}]
        parts.append({"type": "text", "text": "What colour is the circle?"})
        return [{"role": "user", "content": parts}]

    with serve("HuggingFaceTB/SmolVLM-256M-Instruct", "--image-edge", 512, "-c", 512) as server:
        head = "data:image/png;base64,"
        messages = looking_at(head + base64.b64encode(circle_png(BLUE)).decode())
        colours = {"regex": " ?It is (red|green|blue|yellow|black)"}
        first, second = (
            server.client.chat.completions.create(
                model="any", messages=messages, temperature=0, extra_body=colours
            )
            for _ in range(2)
        )
        assert first.choices[0].message.content.strip() == "It is blue"
        assert second.usage.prompt_tokens_details.cached_tokens == first.usage.prompt_tokens > 64

        param = "messages[0].content[0].image_url.url"
        n_requests = server.metric("http_requests_total", route="/health")
        for url, cause in [
            (f"http://127.0.0.1:{server.port}/health", "fetches nothing"),
            ("data:image/png,raw", "base64"),
            (head + "@@@@", "not valid base64"),
            (head + base64.b64encode(b"no picture").decode(), "PNG"),
        ]:
            assert cause in server.refusal(CHAT, param, messages=looking_at(url))
        assert server.metric("http_requests_total", route="/health") == n_requests
