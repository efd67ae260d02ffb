/** The health webhook's body. Slack reads `text`, Teams reads the card in `attachments`, and a program reads `events`. */
import { countOf } from '../values/text';
import type { HealthEvent } from './events';
import { describeCommand, worstFirst } from './verdict';

const MAX_LINES = 12;
const MAX_NAMES_IN_A_LINE = 5;
const MAX_REASON_LENGTH = 200;

/** Teams refuses a body of more than 28 KB. */
const MAX_BODY_BYTES = 27_000;

export function webhookBody(unsorted: HealthEvent[]): object {
  const ofType = (type: HealthEvent['type']): HealthEvent[] =>
    unsorted
      .filter((each) => each.type === type)
      .sort((a, b) => worstFirst({ health: a.health ?? 'ok' }, { health: b.health ?? 'ok' }));
  const started = ofType('started');
  const ended = ofType('ended');
  const counts = [
    ...(started.length > 0 ? [`${countOf(started.length, 'problem')} started`] : []),
    ...(ended.length > 0 ? [`${countOf(ended.length, 'problem')} ended`] : []),
  ];
  const title = `Beachhead: ${counts.join(', and ')}`;
  const events = [...started, ...ended];
  const lines = alike(events).map(lineOf);

  let shown = MAX_LINES;
  let kept = events.length;
  for (;;) {
    const more =
      lines.length > shown ? ['There is more: see "beachhead status" and "beachhead events".'] : [];
    const body = {
      ...forChat(title, [...lines.slice(0, shown), ...more]),
      event: 'health',
      events: events.slice(0, kept),
      omitted: events.length - kept,
    };
    if (new TextEncoder().encode(JSON.stringify(body)).length <= MAX_BODY_BYTES) return body;
    if (kept > 0) kept = Math.floor(Math.min(kept, 100) * 0.8);
    else shown -= 1;
  }
}

/** A site chooses some of these words, so neither form lets them become a link, a mention or markup. */
function forChat(title: string, lines: string[]): object {
  const block = (text: string, weight?: string): object => ({
    type: 'RichTextBlock',
    inlines: [{ type: 'TextRun', text, weight }],
  });
  const card = {
    type: 'AdaptiveCard',
    version: '1.2',
    body: [block(title, 'bolder'), ...lines.map((line) => block(line))],
  };
  return {
    text: [title, ...lines]
      .join('\n')
      .replaceAll('&', '&amp;')
      .replaceAll('<', '&lt;')
      .replaceAll('>', '&gt;'),
    mrkdwn: false,
    type: 'message',
    attachments: [
      // Slack asks for a fallback in every attachment.
      {
        fallback: title,
        contentType: 'application/vnd.microsoft.card.adaptive',
        contentUrl: null,
        content: card,
      },
    ],
  };
}

type Group = [HealthEvent, ...HealthEvent[]];

function alike(events: HealthEvent[]): Group[] {
  const groups = new Map<string, Group>();
  for (const event of events) {
    const key = [event.type, event.kind, event.code, event.health].join();
    if (!groups.get(key)?.push(event)) groups.set(key, [event]);
  }
  return [...groups.values()];
}

function lineOf(group: Group): string {
  const [first] = group;
  const { type, kind, health = 'removed', message } = first;
  const names = group.slice(0, MAX_NAMES_IN_A_LINE).map(({ name }) => name);
  const others = group.length > names.length ? ` and ${group.length - names.length} more` : '';
  const subject = kind === 'server' ? 'The server' : `${names.join(', ')}${others} (${kind})`;
  const state = `${subject} ${group.length > 1 ? 'are' : 'is'} ${health}`;
  const example = group.every((each) => each.message === message) ? '' : `On ${first.name}: `;
  const reason = example + message.replace(/\s+/g, ' ').slice(0, MAX_REASON_LENGTH);
  if (type === 'ended') return `${state}. No longer true: ${reason}`;
  return `${state}. ${reason} Next: ${group.length > 1 ? 'beachhead status' : describeCommand(first)}`;
}
