import type { ProxyView } from '../../../../model/views';
import type { Action } from '../forms/action';
import { named } from '../kit/words';
import { SETTING_FIELDS, valuesOf } from './settings-form';

export const ADD_PROXY: Action = {
  id: 'add',
  label: 'Add proxy',
  title: 'Add proxy',
  fields: [
    {
      name: 'fqdn',
      label: 'FQDN',
      required: true,
      placeholder: 'proxy.shop1.example.com',
      hint: 'The name that its clients will use.',
      codes: ['Conflict'],
    },
    ...SETTING_FIELDS,
  ],
  initial: { tls: 'generated' },
  requests: [{ route: 'POST /proxies', words: ['proxy', 'add'] }],
};

export function change(proxy: ProxyView): Action {
  const { fqdn } = proxy;
  return {
    id: 'change',
    label: 'Save',
    title: `Change ${fqdn}`,
    fields: SETTING_FIELDS,
    initial: valuesOf(proxy),
    requests: [{ route: 'PATCH /proxies/:fqdn', input: { fqdn }, words: ['proxy', 'set', fqdn] }],
  };
}

export function warm(fqdns: string[]): Action {
  const group = 'More options';
  return {
    id: 'warm',
    label: 'Warm',
    title: `Warm ${named(fqdns, 'proxy')}`,
    about: "Fills the cache before clients need it, within each site's window and bandwidth.",
    names: fqdns,
    fields: [
      {
        name: 'repos',
        label: 'Repositories',
        kind: 'list',
        flag: '--repo',
        placeholder: '/debian/dists/trixie',
        hint: 'URLs or paths on the parent, with commas between.',
      },
      {
        name: 'images',
        label: 'Container images',
        kind: 'list',
        flag: '--image',
        placeholder: 'corp/shop/pos:1',
      },
      { name: 'now', label: "Do not wait for sites' windows", kind: 'checkbox', flag: '--now' },
      { name: 'dryRun', label: 'Only state the bytes', kind: 'checkbox', flag: '--dry-run' },
      {
        name: 'files',
        label: 'Boot files',
        kind: 'list',
        flag: '--file',
        group,
        hint: 'Saltboot images, or files under /os-images or /tftp.',
      },
      {
        name: 'architectures',
        label: 'Architectures',
        kind: 'list',
        flag: '--arch',
        group,
        placeholder: 'All',
      },
      {
        name: 'tokenSecret',
        label: 'Secret',
        flag: '--token-secret',
        group,
        hint: 'The stored secret with a channel token, or with USER:PASSWORD.',
      },
      { name: 'within', label: 'Give up after', flag: '--within', group, placeholder: '7d' },
    ],
    requests: [{ route: 'POST /warmings', input: { fqdns }, words: ['proxy', 'warm', ...fqdns] }],
  };
}

export function purge(fqdns: string[]): Action {
  return {
    id: 'purge',
    label: 'Purge',
    title: `Purge the cache of ${named(fqdns, 'proxy')}`,
    about: "What is dropped must cross the site's link again when a client next asks for it.",
    names: fqdns,
    destroys: true,
    confirmWith: 'purge',
    fields: [
      {
        name: 'path',
        label: 'Path',
        flag: '--path',
        hint: 'Only this file, or what is in this folder. Leave it empty to drop everything.',
      },
    ],
    requests: [{ route: 'POST /purges', input: { fqdns }, words: ['proxy', 'purge', ...fqdns] }],
  };
}
