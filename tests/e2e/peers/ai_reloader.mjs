// Asks the question in argv[3] at the server in argv[2], in two tabs, and reloads one of them at its first text.
// Prints a line when the reloaded tab shows text again, and a line with both tabs' final messages.
import { Chat } from './ai_chat.mjs';

const [url, question] = process.argv.slice(2);
const textOf = message => message.parts.map(part => (part.type === 'text' && message.role === 'assistant' ? part.text : '')).join('');
const asked = { id: `message_${question}`, role: 'user', parts: [{ type: 'text', text: question }] };

function tab(messages) {
  let onChange;
  const firstText = new Promise(resolve => (onChange = message => textOf(message) && resolve(textOf(message))));
  const transport = {
    api: `${url}/api/chat`,
    prepareReconnectToStreamRequest: () => ({ api: `${url}/api/chat/${asked.id}/stream` }),
    async fetch(...request) {
      for (;;) {
        const response = await fetch(...request);
        if (response.status !== 421) return response;
      }
    },
  };
  return [new Chat({ id: 'chat_1', messages, onChange, transport, onError: console.error }), firstText];
}

const [first, firstText] = tab([]);
const sending = first.sendMessage(asked);
await firstText;
await first.stop();
await sending;

const [reloaded, reloadedText] = tab([asked]);
const resuming = reloaded.resumeStream();
const partial = await reloadedText;
const [staying, stayingText] = tab([]);
const sendingAgain = staying.sendMessage(asked);
await stayingText;
console.log(JSON.stringify(partial));
await Promise.all([resuming, sendingAgain]);
console.log(JSON.stringify([reloaded.outcome, staying.outcome]));
