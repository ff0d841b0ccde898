// The AI SDK's own chat client, as `useChat` builds it, without React.
import { AbstractChat, DefaultChatTransport } from 'ai';

export class Chat extends AbstractChat {
  constructor({ messages = [], onChange = () => {}, transport, ...options }) {
    const state = {
      status: 'ready',
      error: undefined,
      messages,
      queuedMessages: [],
      snapshot: value => structuredClone(value),
      pushMessage(message) { this.replaceMessage(this.messages.length, message); },
      popMessage() { this.messages = this.messages.slice(0, -1); },
      replaceMessage(index, message) {
        this.messages = this.messages.toSpliced(index, 1, structuredClone(message));
        onChange(message);
      },
    };
    super({ ...options, transport: new DefaultChatTransport(transport), state });
  }

  get outcome() {
    return { messages: this.messages.filter(message => message.role === 'assistant'), error: this.error?.message ?? null };
  }
}
