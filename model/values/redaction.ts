/** Beachhead logs no secret itself, but a log may quote a client's request or another program's output. */
const SECRETS: [pattern: RegExp, replacement: string][] = [
  [/-----BEGIN [A-Z ]*PRIVATE KEY-----[^]*?(-----END [A-Z ]*PRIVATE KEY-----|$)/g, '[removed]'],
  [/\b(bh1\/|bht_|SWMTKN-|eyJ)[^\s"'\\]+/g, '[removed]'],
  [/\b[a-z\d]{6}\.[a-z\d]{16}\b/g, '[removed]'],
  [/(:\/\/)[^\s/"@]{1,2000}@/g, '$1[removed]@'],
  [/(\/[^\s"?/]{0,300}\?)[^\s"\\]+/g, '$1[removed]'],
  [/\b(Bearer|Basic) +[^\s"\\]+/g, '$1 [removed]'],
  [/((?:password|passwd|secret|token|key)\\?"? ?[=:] ?\\?"?)[^\s"\\]+/gi, '$1[removed]'],
];

export function redacted(text: string): string {
  return SECRETS.reduce((rest, [pattern, replacement]) => rest.replace(pattern, replacement), text);
}
