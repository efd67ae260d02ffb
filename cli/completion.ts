/** What a shell offers at the Tab key. It is read from the commands themselves, so it cannot fall behind them. */
import { Help, type Command, type Option } from 'commander';

/** The route that lists each kind of thing that a command can name. */
const LISTS = {
  node: '/nodes',
  proxy: '/proxies',
  cluster: '/clusters',
  operation: '/operations',
  secret: '/secrets',
  token: '/tokens',
  invitation: '/invitations',
  request: '/join-requests',
};

type Kind = keyof typeof LISTS;

/** These take a name that is new. */
const CREATING = ['add', 'create', 'invite', 'adopt'];

/** Fixed words, or the route that lists the names. With neither, the shell offers files. */
export interface Offer {
  words: string[];
  list?: string;
}

const help = new Help();

/** `typed` has the words after "beachhead". The last is the one to complete, and may be empty. */
export function offerFor(program: Command, typed: string[]): Offer {
  let command = program;
  let position = 0;
  let awaited: Option | undefined;
  const optionNamed = (flag: string): Option | undefined =>
    optionsOf(command).find(({ long, short }) => flag === long || flag === short);

  for (const word of typed.slice(0, -1)) {
    const next = command.commands.find((each) => each.name() === word);
    if (word === '--') return { words: [] };
    if (awaited) awaited = undefined;
    else if (word.startsWith('-')) awaited = optionNamed(word)?.required ? optionNamed(word) : undefined;
    else if (next && position === 0) command = next;
    else position++;
  }

  const last = typed.at(-1) ?? '';
  if (awaited) return valuesOf(awaited);
  if (/^--[^=]+=/.test(last)) return valuesOf(optionNamed(last.replace(/=.*/s, '')));
  if (last.startsWith('-')) return { words: optionsOf(command).flatMap(({ long }) => long ?? []) };
  if (command.commands.length > 0)
    return { words: position > 0 ? [] : help.visibleCommands(command).map((each) => each.name()) };

  const argument =
    command.registeredArguments[position] ?? command.registeredArguments.find(({ variadic }) => variadic);
  if (!argument) return { words: [] };
  return { words: argument.argChoices ?? [], list: listOf(kindOf(command, argument.name())) };
}

function optionsOf(command: Command): Option[] {
  const inherited = command.parent ? optionsOf(command.parent) : [];
  return [...help.visibleOptions(command), ...inherited];
}

function valuesOf(option: Option | undefined): Offer {
  if (!option) return { words: [] };
  const spelledOut = /<(\w+(?:\|\w+)+)>/.exec(option.flags)?.[1]?.split('|');
  // Such as --node, --init-node and --engine-secret, but not --http-proxy.
  const kind = /--(proxy|cluster|[\w-]*(?:node|secret)) <[^=]*$/.exec(option.flags)?.[1]?.split('-').at(-1);
  return { words: option.argChoices ?? spelledOut ?? [], list: listOf(kind) };
}

function kindOf(command: Command, argument: string): string | undefined {
  const [subject, verb] = [command.parent, command].map((each) => each?.name());
  if (CREATING.includes(verb ?? '')) return undefined;
  if (subject === 'node' && (verb === 'approve' || verb === 'reject')) return 'request';
  return ['name', 'fqdn', 'id'].includes(argument) ? subject : argument;
}

function listOf(kind: string | undefined): string | undefined {
  return kind !== undefined && Object.hasOwn(LISTS, kind) ? LISTS[kind as Kind] : undefined;
}
