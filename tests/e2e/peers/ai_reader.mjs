// Asks the chat endpoint in argv[2] with the AI SDK's own client, and prints the message that it builds.
import { DefaultChatTransport, readUIMessageStream } from 'ai';

const stream = await new DefaultChatTransport({ api: process.argv[2] }).sendMessages({
  chatId: 'chat_1',
  trigger: 'submit-message',
  messages: [{ id: 'user_1', role: 'user', parts: [{ type: 'text', text: 'Hello' }] }],
});
let message;
for await (message of readUIMessageStream({ stream, terminateOnError: true }));
console.log(JSON.stringify(message));
