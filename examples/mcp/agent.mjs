// An agent whose only tools are those of `motte mcp`. The model's key stays out of the box.
//
//   npm install @modelcontextprotocol/sdk
//   export ANTHROPIC_API_KEY=... MODEL=...
//   node agent.mjs "Mend the failing test." [flags of motte run]
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const TURNS_MAX = 40;
const { ANTHROPIC_API_KEY, ANTHROPIC_BASE_URL = "https://api.anthropic.com", MODEL } = process.env;
const [task, ...flags] = process.argv.slice(2);
if (!task || !ANTHROPIC_API_KEY || !MODEL) {
  console.error("usage: ANTHROPIC_API_KEY=... MODEL=... node agent.mjs TASK [flags of motte run]");
  process.exit(2);
}

const box = new Client({ name: "example-agent", version: "1" });
// With the whole environment, so that motte finds your state folder and secrets. The box gets none.
await box.connect(
  new StdioClientTransport({ command: "motte", args: ["mcp", ...flags], env: process.env }),
);
const tools = (await box.listTools()).tools.map(({ name, description, inputSchema }) => ({
  name, description, input_schema: inputSchema,
}));

async function askModel(messages) {
  const reply = await fetch(`${ANTHROPIC_BASE_URL}/v1/messages`, {
    method: "POST",
    headers: {
      "content-type": "application/json",
      "anthropic-version": "2023-06-01",
      "x-api-key": ANTHROPIC_API_KEY,
    },
    body: JSON.stringify({
      model: MODEL, max_tokens: 8192, system: box.getInstructions(), tools, messages,
    }),
  });
  if (!reply.ok) throw new Error(`the model's API says ${reply.status}: ${await reply.text()}`);
  return (await reply.json()).content;
}

async function useTool({ id, name, input }) {
  console.error(`> ${name} ${JSON.stringify(input).slice(0, 100)}`);
  // motte tells of progress, which keeps a long call from timing out here.
  const patience = { onprogress() {}, resetTimeoutOnProgress: true };
  const { content, isError } = await box.callTool({ name, arguments: input }, undefined, patience);
  const parts = content.map((part) =>
    part.type === "image"
      ? { type: "image", source: { type: "base64", media_type: part.mimeType, data: part.data } }
      : part,
  );
  return { type: "tool_result", tool_use_id: id, content: parts, is_error: isError };
}

try {
  const messages = [{ role: "user", content: task }];
  for (let turn = 0; turn < TURNS_MAX; turn++) {
    const content = await askModel(messages);
    const results = [];
    for (const part of content) {
      if (part.type === "text") console.log(part.text);
      if (part.type === "tool_use") results.push(await useTool(part));
    }
    if (!results.length) break;
    messages.push({ role: "assistant", content }, { role: "user", content: results });
  }
} finally {
  await box.close(); // The box ends, and its changes wait for `motte apply last`.
}
