import { filesize } from 'filesize';

/** Shows a value in an error: quoted, so that stray spaces are visible, and cut short. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 77)}...` : text);
}

/** Drops control characters, so that text from a site cannot send escape sequences to the operator's terminal. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, '');
}

export function escapeMarkdown(text: string): string {
  return text.replace(/[\\`*_[\]<>|~&!#]/g, '\\$&').replace(/\s+/g, ' ');
}

export function shellQuote(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

export function formatBytes(bytes: number): string {
  return filesize(bytes, { standard: 'iec', round: 1, symbols: { B: 'bytes' } });
}

export function formatTime(time: number | string): string {
  return `${new Date(time).toISOString().slice(0, 16).replace('T', ' ')} UTC`;
}

export function countOf(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** For a URL as it was typed, which may not parse. */
export function hidePassword(url: string, placeholder: string): string {
  return url.replace(/^(\s*(?:[\w.= -]+:\/\/)?[^:/@]*):(?!\/\/).*@/s, `$1:${placeholder}@`);
}
