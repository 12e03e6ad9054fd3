// The official client, driven by a test: a line [method, ...arguments] in, its result out.
// The command line is that of the server. NEGOTIATION chooses the newer client, and its mode.
import { createInterface } from "node:readline";

const mode = JSON.parse(process.env.NEGOTIATION ?? "null");
const { Client } = await import(
  mode ? "@modelcontextprotocol/client" : "@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = await import(
  mode ? "@modelcontextprotocol/client/stdio" : "@modelcontextprotocol/sdk/client/stdio.js");

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
client.onerror = (error) => {
  console.log(JSON.stringify({ thrown: `the protocol was broken: ${error}` }));
};
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
await client.listTools(); // from now on it checks results against their schemas

for await (const line of createInterface({ input: process.stdin })) {
  const [method, ...rest] = JSON.parse(line);
  try {
    const result = await client[method](...rest.map((value) => value ?? undefined));
    console.log(JSON.stringify({ result }));
  } catch (error) {
    console.log(JSON.stringify({ thrown: error.message }));
  }
}
await client.close();
