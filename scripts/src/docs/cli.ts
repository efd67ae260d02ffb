/** The CLI's reference, from the commands themselves. */
import { Help, type Command } from 'commander';
import { createProgram } from '../../../cli/program';
import { code, literal, table } from './markdown';

/** A table of options with more rows than this is printed once, and other commands link to it. */
const REPEATED_ROWS = 10;

const help = new Help();

export function renderCommands(): string {
  const program = createProgram();
  const commands = descendantsOf(program);
  const index = program.commands.map((each) => [linkTo(each), sentence(each.description())]);
  return [
    table(['Command', 'Purpose'], index),
    'Every command takes `--help`, and these options:',
    optionTable(optionRows(program)),
    ...commands.flatMap((command) => [
      `${command.parent === program ? '##' : '###'} ${nameOf(command)}`,
      `${sentence(command.description())}.`,
      ...usageOf(command, commands),
    ]),
  ].join('\n\n');
}

function descendantsOf(command: Command): Command[] {
  return command.commands.flatMap((each) => [each, ...descendantsOf(each)]);
}

function usageOf(command: Command, all: Command[]): string[] {
  const rows = optionRows(command);
  // Such a command only groups others, and cannot be run itself.
  if (command.commands.length > 0 && rows.length === 0) return [];

  const words = [
    'beachhead',
    nameOf(command),
    ...command.registeredArguments.map((each) => {
      const name = `${each.argChoices?.join('|') ?? each.name()}${each.variadic ? '...' : ''}`;
      return each.required ? `<${name}>` : `[${name}]`;
    }),
    ...command.options.filter((each) => each.mandatory).map((each) => each.flags.replace(/^-\w, /, '')),
    ...(command.options.some((each) => !each.mandatory) ? ['[options]'] : []),
  ];
  const usage = ['```text', words.join(' '), '```'].join('\n');
  const defaults = command.registeredArguments
    .filter((each) => each.defaultValue !== undefined)
    .map((each) => `The default is ${code(String(each.defaultValue))}.`);
  if (rows.length === 0) return [usage, ...defaults];

  const first = all.find((each) => optionTable(optionRows(each)) === optionTable(rows)) ?? command;
  const repeated = first !== command && rows.length > REPEATED_ROWS;
  return [usage, ...defaults, repeated ? `It takes the options of ${linkTo(first)}.` : optionTable(rows)];
}

function optionRows(command: Command): string[][] {
  return command.options
    .filter((option) => !option.hidden)
    .map((option) => [code(option.flags), literal(help.optionDescription(option))]);
}

function optionTable(rows: string[][]): string {
  return table(['Option', 'Meaning'], rows);
}

/** The words that follow "beachhead", such as "node add". */
function nameOf(command: Command): string {
  return command.parent?.parent ? `${nameOf(command.parent)} ${command.name()}` : command.name();
}

function linkTo(command: Command): string {
  return `[${code(nameOf(command))}](#${nameOf(command).replaceAll(' ', '-')})`;
}

function sentence(text: string): string {
  return literal(text.charAt(0).toUpperCase() + text.slice(1));
}
