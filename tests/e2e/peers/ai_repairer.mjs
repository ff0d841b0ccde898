// Reads a JSON array of unfinished JSON texts, and prints what the AI SDK makes of each.
import { json } from 'node:stream/consumers';
import { parsePartialJson } from 'ai';

console.log(JSON.stringify(await Promise.all((await json(process.stdin)).map(parsePartialJson))));
