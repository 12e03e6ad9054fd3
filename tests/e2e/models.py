"""Mocks of three providers' APIs, whose model asks for shell commands in turn and then stops."""
import base64
import json
import struct
import zlib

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
    send = staticmethod(stream)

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
        self.send(request, [
            {"type": "message_start", "message": {
                "id": f"msg_{len(self.results)}", "type": "message", "role": "assistant",
                "model": asked.get("model", "any"), "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "usage": usage,
             "delta": {"stop_reason": "tool_use" if command else "end_turn"}},
            {"type": "message_stop"}])


class Bedrock(Anthropic):
    HOSTS = ["bedrock-runtime.eu-west-1.amazonaws.com", "bedrock.eu-west-1.amazonaws.com"]
    PATH = "/invoke"

    @staticmethod
    def send(request, events):
        """In the frames of AWS's event streams."""
        def checked(data):
            return data + struct.pack("!I", zlib.crc32(data))

        def frame(event):
            body = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()})
            head = b"\x0b:event-type\x07\0\x05chunk\x0d:message-type\x07\0\x05event"
            lengths = struct.pack("!II", len(head) + len(body) + 16, len(head))
            return checked(checked(lengths) + head + body.encode())

        request.reply(b"".join(map(frame, events)),
                      headers={"Content-Type": "application/vnd.amazon.eventstream"})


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
        stream(request, [self.respond(json.loads(request.body))])

    def respond(self, asked):
        command = self.next_command([
            part["functionResponse"]["response"] for turn in asked["contents"]
            for part in turn["parts"] if "functionResponse" in part])
        part = {"text": DONE}
        if command:
            part = {"functionCall": {"name": "run_shell_command", "args": {"command": command}}}
        return {"candidates": [{"content": {"role": "model", "parts": [part]},
                                "finishReason": "STOP"}]}


class CodeAssist(Google):
    """What Gemini CLI talks to when it is logged in."""

    def respond(self, asked):
        return {"response": super().respond(asked["request"])}
