import { Argument, type Command } from 'commander';
import { text } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { callApi } from '../../client/api';
import { offerFor } from '../completion';
import { print } from '../output';

/** A server that is away must not freeze the operator's shell. */
const LIST_WITHIN = 3000;

/** The line goes to the program on standard input, since it may hold a password. */
const SCRIPTS = {
  bash: `_beachhead() {
  local word
  COMPREPLY=()
  while IFS= read -r word; do COMPREPLY+=("$word"); done < <(
    printf %s "\${COMP_LINE:0:COMP_POINT}" | beachhead completion bash --offer 2>/dev/null
  )
}
complete -o default -F _beachhead beachhead`,
  zsh: `#compdef beachhead
_beachhead() {
  local -a offered
  offered=(\${(f)"$(print -rn -- "\${words[1,CURRENT-1]} $PREFIX" | beachhead completion zsh --offer 2>/dev/null)"})
  compset -P 1 '--*='
  compadd -a offered || _files
}
if [[ $funcstack[1] == _beachhead ]]; then _beachhead; else compdef _beachhead beachhead; fi`,
};

export function addCompletionCommand(program: Command): void {
  const command = program
    .command('completion')
    .description('print the script that has a shell complete commands, options and names')
    .addArgument(new Argument('<shell>').choices(Object.keys(SCRIPTS)));
  command
    .addOption(command.createOption('--offer', 'complete the line on standard input').hideHelp())
    .action(async (shell: keyof typeof SCRIPTS, { offer }: { offer?: boolean }) => {
      if (!offer) {
        print({ script: SCRIPTS[shell] }, ({ script }) => script);
        return;
      }
      const words = await complete(program, await text(process.stdin));
      // A request that has not been answered would keep the process, and so the shell, waiting.
      process.stdout.write(words.map((word) => `${word}\n`).join(''), () => process.exit());
    });
}

async function complete(program: Command, line: string): Promise<string[]> {
  // A quoted text is one word.
  const [, ...typed] = line
    .trimStart()
    .replace(/"[^"]*"|'[^']*'|\\./g, '_')
    .split(/\s+/);
  const { words, list } = offerFor(program, typed);
  const begun = typed.at(-1)?.replace(/^--[^=]+=/, '') ?? '';
  const names = list === undefined ? [] : await Promise.race([namesAt(list), setTimeout(LIST_WITHIN, [])]);
  return [...new Set([...words, ...names])].filter((each) => each.startsWith(begun));
}

async function namesAt(path: string): Promise<string[]> {
  type Named = Partial<Record<'name' | 'fqdn' | 'id', string>>;
  const listed = await callApi<Named[]>('GET', path).catch((): Named[] => []);
  // Bash puts a word on the line unquoted, and a workflow's id may be any text.
  return listed
    .flatMap(({ name, fqdn, id }) => name ?? fqdn ?? id ?? [])
    .filter((each) => /^[\w./-]+$/.test(each));
}
