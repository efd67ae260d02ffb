/** Which architectures a warming is for. `named` is what the operator gave, if anything. */

/** rpm's and Debian's names for each kind of machine. */
const SYNONYMS = [
  ['x86_64', 'amd64', 'x86_64_v2', 'x86_64_v3'],
  ['aarch64', 'arm64'],
  ['ppc64le', 'ppc64el'],
  ['i386', 'i486', 'i586', 'i686'],
  ['armhf', 'armhfp', 'armv7hl'],
];

export function isForAnyMachine(architecture: string): boolean {
  return architecture === 'noarch' || architecture === 'all';
}

export function isWanted(architecture: string, named: string[] | undefined): boolean {
  if (!named) return architecture !== 'src' && architecture !== 'nosrc';
  const names = SYNONYMS.find((each) => each.includes(architecture)) ?? [architecture];
  return isForAnyMachine(architecture) || named.some((name) => names.includes(name));
}

/** Whether a wanted package could depend on one of this architecture, as some for x86_64 do on 32-bit libraries. */
export function isInstallable(architecture: string, named: string[] | undefined): boolean {
  return isWanted(architecture, named) || (isWanted(architecture, ['i386']) && isWanted('x86_64', named));
}
