// A chat endpoint built on the AI SDK, with its mock model. Prints its URL, and exits when stdin closes.
//
// The last user message picks the behaviour:
//   "weather"  calls a tool whose input is streamed     "delete"  calls a tool that needs approval
//   "fail"     the model reports an error               "cut"     the first connection is cut halfway
//   "break"    the model's stream ends early            "merge"   merges two streams, 1.5 s apart
//   "wrap"     writes a `start` of its own, with another id, before the model's
// GET /api/chat/{id}/stream replays a cut answer once; GET /api/chat/{id}/message is the SDK's own UIMessage.
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  convertToModelMessages,
  createUIMessageStream,
  createUIMessageStreamResponse,
  generateId,
  isStepCount,
  jsonSchema,
  pipeUIMessageStreamToResponse,
  streamText,
  toUIMessageStream,
  tool,
  validateUIMessages,
} from 'ai';
import { MockLanguageModelV4, convertArrayToReadableStream, convertReadableStreamToArray } from 'ai/test';

const takes = name => jsonSchema({ type: 'object', properties: { [name]: { type: 'string' } } });
const tools = {
  weather: tool({ inputSchema: takes('city'), execute: async ({ city }) => ({ city, celsius: 21 }) }),
  deleteFile: tool({ inputSchema: takes('path'), execute: async ({ path }) => ({ deleted: path }) }),
};

// Cuts by UTF-16 unit, so an emoji can fall across two deltas.
const pieces = text => text.match(/[^]{1,3}/g);
const textOf = message => message.content.map(part => part.text ?? '').join('');
const finish = unified => ({
  type: 'finish',
  finishReason: { unified },
  usage: { inputTokens: { total: 3 }, outputTokens: { total: 10 } },
});

const say = text => [
  { type: 'text-start', id: 'txt-0' },
  ...pieces(text).map(delta => ({ type: 'text-delta', id: 'txt-0', delta })),
  { type: 'text-end', id: 'txt-0' },
  finish('stop'),
];

function call(toolName, args) {
  const [id, input] = [generateId(), JSON.stringify(args)];
  return [
    { type: 'tool-input-start', id, toolName },
    ...pieces(input).map(delta => ({ type: 'tool-input-delta', id, delta })),
    { type: 'tool-input-end', id },
    { type: 'tool-call', toolCallId: id, toolName, input },
    finish('tool-calls'),
  ];
}

function modelReply(prompt) {
  const last = prompt.at(-1);
  if (last.role === 'tool') {
    const { output } = last.content.findLast(part => part.type === 'tool-result');
    return say(output.type === 'execution-denied' ? 'Denied.' : `Result: ${JSON.stringify(output.value)}`);
  }
  const question = textOf(last);
  if (question.includes('weather')) return call('weather', { city: 'Zürich' });
  if (question.includes('delete')) return call('deleteFile', { path: 'sample.txt' });
  if (question.includes('fail')) return [...say('Partly').slice(0, -2), { type: 'error', error: 'sample failure' }];
  if (question.includes('break')) return say('Do not exceed 40 mg.').slice(0, 6);
  return say(`🌱🌱 ${prompt.map(message => message.role).join(' ')}: ${question}`);
}

const model = new MockLanguageModelV4({
  doStream: async ({ prompt }) => ({ stream: convertArrayToReadableStream(modelReply(prompt)) }),
});
const finalMessages = new Map();
const cutAnswers = new Map();

function composed(question, onEnd) {
  const reply = (prompt, options) => toUIMessageStream({ stream: streamText({ model, prompt }).stream, ...options });
  const execute = async ({ writer }) => {
    if (question.includes('wrap')) writer.write({ type: 'start', messageId: 'outer' });
    writer.merge(reply(question.includes('break') ? 'break' : 'One.', { generateMessageId: generateId }));
    if (!question.includes('merge')) return;
    await sleep(question.includes('cut') ? 50 : 1500);
    writer.merge(reply('Two, which is long enough for the middle of the response to fall inside it.'));
  };
  return createUIMessageStream({ execute, onEnd });
}

async function ask(request, response) {
  const body = await json(request);
  const messages = await validateUIMessages({ messages: body.messages, tools });
  const prompt = await convertToModelMessages(messages, { tools });
  const question = textOf(prompt.findLast(message => message.role === 'user'));
  const onEnd = ({ responseMessage }) => finalMessages.set(body.id, responseMessage);
  const single = () => {
    const result = streamText({
      model,
      tools,
      messages: prompt,
      toolApproval: { deleteFile: 'user-approval' },
      stopWhen: isStepCount(3),
      onError() {}, // the error chunk reports it
    });
    return toUIMessageStream({ stream: result.stream, originalMessages: messages, generateMessageId: generateId, onEnd });
  };
  const stream = /merge|wrap/.test(question) ? composed(question, onEnd) : single();
  if (!question.includes('cut')) {
    return pipeUIMessageStreamToResponse({ response, stream });
  }
  const chunks = await convertReadableStreamToArray(stream);
  cutAnswers.set(body.id, chunks);
  const whole = createUIMessageStreamResponse({ stream: convertArrayToReadableStream(chunks) });
  const bytes = await whole.arrayBuffer();
  response.writeHead(200, Object.fromEntries(whole.headers));
  response.write(Buffer.from(bytes, 0, bytes.byteLength >> 1), () => response.socket.end());
}

function look(request, response) {
  const [encodedId, what] = request.url.split('/').slice(-2);
  const id = decodeURIComponent(encodedId);
  if (what === 'message') return response.end(JSON.stringify(finalMessages.get(id)));
  const chunks = cutAnswers.get(id);
  if (!cutAnswers.delete(id)) return response.writeHead(204).end();
  return pipeUIMessageStreamToResponse({ response, stream: convertArrayToReadableStream(chunks) });
}

const server = createServer(async (request, response) => {
  try {
    await (request.method === 'POST' ? ask : look)(request, response);
  } catch (error) {
    response.writeHead(400).end(String(error));
  }
});
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}/api/chat`));
process.stdin.on('end', () => process.exit()).resume();
