// The official client, driven by a test: a line [method, ...arguments] in, its result out.
// The command line is that of the server.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" });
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
