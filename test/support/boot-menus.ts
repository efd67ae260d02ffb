/** Boot menus in the form that Cobbler 3.3 writes, with the options that Uyuni gives a Saltboot branch. */

export const branch = (id: string, master: string) => [
  id,
  `panic=60 MINION_ID_PREFIX=${id} MASTER=${master}`,
];

export const pxelinuxEntry = ([name, options]: string[]) =>
  `LABEL ${name}\n\tMENU LABEL ${name}\n\tkernel /images/${name}/linux\n\tappend initrd=/images/${name}/initrd ${options}\n\tipappend 2\n`;

export const pxelinuxMenu = (...entries: string[][]) =>
  'DEFAULT menu\nPROMPT 0\nTIMEOUT 200\nONTIMEOUT local\n\n' +
  'LABEL local\n        MENU LABEL (local)\n        MENU DEFAULT\n        LOCALBOOT -1\n' +
  `${entries.map(pxelinuxEntry).join('')}MENU end\n`;

export const grubEntry = ([name, options]: string[]) =>
  `menuentry '${name}' --class gnu-linux {\n  clinux /images/${name}/linux ${options}\n  cinitrd /images/${name}/initrd\n}\n`;

export const grubMenu = (...entries: string[][]) => entries.map(grubEntry).join('');
