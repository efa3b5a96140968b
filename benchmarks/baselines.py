"""The two backends that ours is measured against, each on label-studio-ml's own server."""

import json

import openai
from label_studio_ml.api import init_app
from label_studio_ml.model import LabelStudioMLBase


def prediction(label):
    region = {"from_name": "label", "to_name": "text", "type": "choices", "value": {"choices": [label]}}
    return {"result": [region]}


class Constant(LabelStudioMLBase):
    def predict(self, tasks, **kwargs):
        return [prediction("Positive") for _ in tasks]


class InRequest(LabelStudioMLBase):
    """The design of Label Studio's own LLM example: one call per task, in turn, inside the request."""

    client = openai.OpenAI()

    def predict(self, tasks, **kwargs):
        schema = {"type": "object", "properties": {"label": {"enum": ["Positive", "Negative", "Neutral"]}}}
        answer_format = {"type": "json_schema", "json_schema": {"name": "label", "schema": schema}}
        replies = (
            self.client.chat.completions.create(
                model="stand-in",
                messages=[{"role": "user", "content": task["data"]["text"]}],
                response_format=answer_format,
            )
            for task in tasks
        )
        return [prediction(json.loads(reply.choices[0].message.content)["label"]) for reply in replies]


def constant():
    return init_app(Constant, model_dir=".")


def in_request():
    return init_app(InRequest, model_dir=".")
