/** The pieces of Markdown that the generated sections are made of. Prettier aligns the tables afterwards. */

export function code(text: string): string {
  return `\`${text}\``;
}

/** Help text is not Markdown: unescaped, a "<name>" in it would vanish as an HTML tag. */
export function literal(text: string): string {
  return text.replace(/[<*`[~]/g, '\\$&');
}

export function table(header: string[], rows: string[][]): string {
  // A "|" ends a cell even inside backticks.
  const line = (cells: string[]): string =>
    `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
  return [header, header.map(() => '---'), ...rows].map(line).join('\n');
}
