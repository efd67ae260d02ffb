/** Finds links in Markdown, and mentions of the manual's pages in other files, that lead nowhere. */
import Slugger from 'github-slugger';
import MarkdownIt from 'markdown-it';
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ROOT } from '../../../adapters/system/installation';

/** These hold what earlier releases wrote, which may name the pages of those releases. */
const RECORDINGS = /^test\/(histories|saved)\//;

const MENTION = /\bdocs\/[\w/-]+\.md(#[\w-]+)?/g;
const HAS_SCHEME = /^[a-z][a-z\d+.-]*:/i;

const parser = new MarkdownIt({ html: true });

/** One sentence for each broken link. Links to other sites are not followed. */
export function brokenLinks(): string[] {
  return checkoutFiles().flatMap((file) => {
    const text = readFileSync(join(ROOT, file), 'utf8');
    const isPage = file.endsWith('.md');
    const links = isPage ? linksIn(text) : (text.match(MENTION) ?? []);
    return links.flatMap((link) => {
      const [path = '', anchor] = decodeURI(link).split('#');
      const target = path === '' ? file : join(isPage ? dirname(file) : '', path);
      const fault = faultOf(target, anchor);
      return fault === undefined ? [] : [`${file} links to ${link}, but ${fault}.`];
    });
  });
}

function checkoutFiles(): string[] {
  const words = ['ls-files', '-z', '--cached', '--others', '--exclude-standard'];
  return execFileSync('git', words, { cwd: ROOT, encoding: 'utf8' })
    .split('\0')
    .filter((file) => file !== '' && !RECORDINGS.test(file) && existsSync(join(ROOT, file)));
}

function linksIn(markdown: string): string[] {
  return parser
    .parse(markdown, {})
    .flatMap((block) => block.children ?? [])
    .flatMap((token) => token.attrGet('href') ?? token.attrGet('src') ?? [])
    .map(String)
    .filter((link) => !HAS_SCHEME.test(link));
}

function faultOf(target: string, anchor: string | undefined): string | undefined {
  if (!existsSync(join(ROOT, target))) return `${target} does not exist`;
  if (anchor === undefined || !target.endsWith('.md')) return undefined;
  const anchors = anchorsIn(readFileSync(join(ROOT, target), 'utf8'));
  return anchors.includes(anchor) ? undefined : `${target} has no such heading`;
}

function anchorsIn(markdown: string): string[] {
  const slugger = new Slugger();
  const tokens = parser.parse(markdown, {});
  return tokens
    .filter((_, index) => tokens[index - 1]?.type === 'heading_open')
    .map((heading) => slugger.slug((heading.children ?? []).map(({ content }) => content).join('')));
}
