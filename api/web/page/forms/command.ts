/** The CLI's command for what a form would send. It holds no password, so it is safe to show and to paste. */
import { hidePassword, shellQuote } from '../../../../model/values/text';
import { isFiles, type Change } from './fields';

export function commandOf(words: string[], changes: Change[] = []): string {
  const positionalFirst = changes.toSorted((a, b) => Number('flag' in a.field) - Number('flag' in b.field));
  const all = [...words.map(shellQuote), ...positionalFirst.flatMap(wordsOf).map(shellQuote)];
  return ['beachhead', ...all].join(' ');
}

function wordsOf({ field, value }: Change): string[] {
  const { flag } = field;
  if (typeof value === 'boolean')
    return flag === undefined ? [] : [value ? flag : flag.replace('--', '--no-')];
  const texts = value === null ? [] : textsOf({ field, value });
  if (flag === undefined) return texts;
  if (texts.length === 0 && field.kind !== 'labels') return ['--unset', flag.slice(2)];
  return texts.flatMap((text) => [flag, text]);
}

function textsOf({ field, value }: Change): string[] {
  if (field.kind === 'password') return ['FILE'];
  if (isFiles(field)) return (value as File[]).map(({ name }) => name);
  if (typeof value === 'string') return [field.secret ? hidePassword(value, 'PASSWORD') : value];
  if (Array.isArray(value)) return value as string[];
  return Object.entries(value as Record<string, string | null>).map(([name, text]) =>
    text === null ? `${name}-` : `${name}=${text}`,
  );
}
