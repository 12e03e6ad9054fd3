"""Mocks of three providers' APIs, whose model asks for shell commands in turn and then stops."""
import json

DONE = "The task is finished."


def stream(request, events):
    lines = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    request.reply("".join(f"{line}data: {json.dumps(event)}\n\n"
                          for line, event in zip(lines, events)),
                  headers={"Content-Type": "text/event-stream"})


class Model:
    """`results` holds what the agent has reported of each command."""

    def __init__(self, commands):
        self.commands = commands
        self.results = []

    def next_command(self, results):
        self.results = [json.dumps(result) for result in results]
        return next(iter(self.commands[len(results):]), None)

    def get(self, path, default=None):
        """A server takes this for its table of routes."""
        return self.answer if self.PATH in path else lambda request: request.reply("{}", 404)


class Anthropic(Model):
    HOSTS, HEADER, PATH = ["api.anthropic.com"], "X-Api-Key", "/v1/messages"

    def answer(self, request):
        asked = json.loads(request.body)
        shell = [tool["name"] for tool in asked.get("tools", []) if tool["name"].lower() == "bash"]
        command = shell and self.next_command([
            part["content"] for message in asked["messages"] for part in message["content"]
            if isinstance(part, dict) and part["type"] == "tool_result"])
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
        if command:
            block = {"type": "tool_use", "id": f"toolu_{len(self.results)}", "name": shell[0],
                     "input": {}}
            delta = {"type": "input_json_delta",
                     "partial_json": json.dumps({"command": command, "description": "A step"})}
        usage = {"input_tokens": 1, "output_tokens": 1}
        stream(request, [
            {"type": "message_start", "message": {
                "id": f"msg_{len(self.results)}", "type": "message", "role": "assistant",
                "model": asked["model"], "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "usage": usage,
             "delta": {"stop_reason": "tool_use" if command else "end_turn"}},
            {"type": "message_stop"}])


class OpenAI(Model):
    HOSTS, HEADER, PATH = ["api.openai.com", "chatgpt.com"], "Authorization", "/v1/responses"

    def answer(self, request):
        if request.command == "GET":  # a WebSocket, which this status makes a client do without
            return request.reply("", 426)
        command = self.next_command([item["output"] for item in json.loads(request.body)["input"]
                                     if item.get("type") == "function_call_output"])
        item = {"type": "message", "role": "assistant",
                "content": [{"type": "output_text", "text": DONE}]}
        if command:
            item = {"type": "function_call", "call_id": f"call_{len(self.results)}",
                    "name": "exec_command", "arguments": json.dumps({"cmd": command})}
        response = {"id": f"resp_{len(self.results)}"}
        stream(request, [{"type": "response.created", "response": response},
                         {"type": "response.output_item.done", "item": item},
                         {"type": "response.completed", "response": response}])


class Google(Model):
    HOSTS, HEADER = ["generativelanguage.googleapis.com"], "X-Goog-Api-Key"
    PATH = ":streamGenerateContent"

    def answer(self, request):
        command = self.next_command([
            part["functionResponse"]["response"] for turn in json.loads(request.body)["contents"]
            for part in turn["parts"] if "functionResponse" in part])
        part = {"text": DONE}
        if command:
            part = {"functionCall": {"name": "run_shell_command", "args": {"command": command}}}
        stream(request, [{"candidates": [{"content": {"role": "model", "parts": [part]},
                                          "finishReason": "STOP"}]}])
