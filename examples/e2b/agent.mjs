// An agent loop on the e2b package. Nothing in it is particular to motte.
//
//   motte serve          prints three variables; export them in another terminal, and there:
//   npm install e2b
//   node agent.mjs
import { CommandExitError, Sandbox } from 'e2b';

import { reply } from './model.mjs';

const TURNS_MAX = 10;

async function run(sandbox, command) {
  const { exitCode, stdout, stderr } = await sandbox.commands.run(command).catch((error) => {
    if (error instanceof CommandExitError) return error; // the model should see what went wrong
    throw error;
  });
  return { exitCode, output: stdout + stderr };
}

const sandbox = await Sandbox.create({ timeoutMs: 120_000 });
try {
  await sandbox.files.write('sales.csv', 'region,total\nnorth,120\nsouth,200\nnorth,190\n');
  const messages = [{ role: 'user', text: 'Which region in sales.csv sold most?' }];

  for (let turn = 0; turn < TURNS_MAX; turn++) {
    const message = await reply(messages);
    if (!message.command) {
      console.log(message.text);
      break;
    }
    const result = await run(sandbox, message.command);
    console.log(`$ ${message.command}\n${result.output}`);
    messages.push(message, { role: 'tool', ...result });
  }
} finally {
  await sandbox.kill();
}
