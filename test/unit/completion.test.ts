import { offerFor } from '../../cli/completion';
import { createProgram } from '../../cli/program';

const program = createProgram();
const offer = (line: string) => offerFor(program, line.split(' '));

test('every command and every option is offered where it belongs', () => {
  const check = (command, path: string[]) => {
    const flags = command.options.filter(({ hidden }) => !hidden).map(({ long }) => long);
    expect(offerFor(program, [...path, '-']).words).toEqual(
      expect.arrayContaining([...flags, '--json', '--help']),
    );
    for (const each of command.commands) {
      expect(offerFor(program, [...path, '']).words).toContain(each.name());
      check(each, [...path, each.name()]);
    }
  };
  check(program, []);
});

test.each([
  ['node status ', '/nodes'],
  ['--json node set --window list ', '/nodes'],
  ['node status n1 ', undefined],
  ['node add ', undefined],
  ['node approve a b ', '/join-requests'],
  ['node run a -- ', undefined],
  ['proxy show ', '/proxies'],
  ['proxy add a.example.com --node ', '/nodes'],
  ['proxy add a.example.com --http-proxy ', undefined],
  ['node add a --engine-secret=', '/secrets'],
  ['cluster join ', '/clusters'],
  ['cluster join plant ', '/nodes'],
  ['operation cancel ', '/operations'],
  ['invitation revoke ', '/invitations'],
  ['server backup ', undefined],
])('after %j, the names come from %s', (line, list) => expect(offer(line).list).toBe(list));

test('a hidden option is not offered, and an argument offers its choices', () => {
  expect(offer('completion -').words).not.toContain('--offer');
  expect(offer('completion ').words).toEqual(['bash', 'zsh']);
});
