// For each line {body, messages} of stdin, prints what the chat client makes of that response, sent and resumed.
import { createInterface } from 'node:readline';
import { Chat } from './ai_chat.mjs';

for await (const line of createInterface({ input: process.stdin })) {
  const { body, messages } = JSON.parse(line);
  const transport = { api: 'http://127.0.0.1/', fetch: async () => new Response(body) };
  const toolCalls = [];
  const sent = new Chat({ transport, messages, onToolCall: ({ toolCall }) => void toolCalls.push(toolCall.toolCallId) });
  await sent.sendMessage(messages ? undefined : { text: 'Hello' });
  const resumed = new Chat({ transport });
  await resumed.resumeStream();
  console.log(JSON.stringify({ sent: sent.outcome, resumed: resumed.outcome, toolCalls }));
}
