import { readFile } from 'node:fs/promises';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { unlessMissing, writeAtomically } from '../../adapters/system/files';
import { messageOf } from '../../model/errors';
import { addedRules, describeRules, planFirewall, type FirewallRule } from '../../model/nodes/firewall';
import { portsOfProxy } from '../../model/proxies/ports';
import type { Deployment, SiteReport } from '../../model/sites/engine';
import { parseJson } from '../../model/values/parse';
import type { HelperContainers } from '../containers/helper-containers';
import { addressesOf, addressToward } from './addresses';
import { changeFirewall, observeFirewall, type ObservedFirewall } from './firewall-commands';
import { filteredPorts } from './outside-probe';

export const ADDED_RULES_FILE = 'firewall.json';

/**
 * Keeps the host's firewalld or ufw open for the node's proxies. A failure here is a warning, because the proxy itself
 * has started or gone by then.
 */
export class Firewall {
  private readonly path: string;

  constructor(
    private readonly helpers: HelperContainers,
    directory: string,
  ) {
    this.path = join(directory, ADDED_RULES_FILE);
  }

  /** Opens a running proxy's ports, unless it is told not to, and warns if clients still cannot reach them. */
  admit(deployment: Deployment): Promise<SiteReport> {
    return reporting(async ({ notes, warnings }) => {
      const { fqdn, node } = deployment;
      const firewall = await observeFirewall(this.helpers, await interfacesFor(fqdn));
      // With --no-firewall, what was opened before stays open and becomes the operator's.
      if (deployment.firewall === false)
        await this.save((await this.added()).filter((rule) => rule.fqdn !== fqdn));
      else notes.push(...(await this.open(deployment, firewall)));

      if (firewall?.appliesToNewInterfaces === false) return;
      const tcp = portsOfProxy(deployment).filter(({ protocol }) => protocol === 'tcp');
      const filtered = await filteredPorts(
        this.helpers,
        tcp.map(({ port }) => port),
      );
      if (filtered.length > 0)
        warnings.push(
          `${fqdn} answers on loopback, but the firewall of ${node} filters ${filtered.map((port) => `${port}/tcp`).join(', ')} ` +
            'from outside. Let its clients in there.',
        );
    });
  }

  /** Closes the ports of every proxy but these. */
  closeAllBut(kept: string[]): Promise<SiteReport> {
    return reporting(async ({ notes }) => {
      const added = await this.added();
      const close = added.filter(({ fqdn }) => !kept.includes(fqdn));
      if (close.length === 0) return;
      await changeFirewall(this.helpers, 'remove', close);
      await this.save(added.filter((rule) => !close.includes(rule)));
      notes.push(`Closed ${describeRules(close)}`);
    });
  }

  private async open(deployment: Deployment, firewall: ObservedFirewall | undefined): Promise<string[]> {
    const ports = portsOfProxy(deployment).map(({ port, protocol }) => `${port}/${protocol}`);
    const { open, close, added } = planFirewall(
      { fqdn: deployment.fqdn, ports },
      firewall,
      await this.added(),
    );
    // Saved first: after a crash, a rule that is not on record would pass for the operator's, and never be closed.
    await this.save([...added, ...close]);
    await changeFirewall(this.helpers, 'add', open);
    await changeFirewall(this.helpers, 'remove', close);
    await this.save(added);
    return [
      ...(open.length > 0 ? [`Opened ${describeRules(open)}`] : []),
      ...(close.length > 0 ? [`Closed ${describeRules(close)}`] : []),
    ];
  }

  private async added(): Promise<FirewallRule[]> {
    return rulesIn(await unlessMissing(readFile(this.path)));
  }

  private save(rules: FirewallRule[]): Promise<void> {
    return writeAtomically(this.path, JSON.stringify({ format: 1, rules }));
  }
}

export function rulesIn(file: Buffer | undefined): FirewallRule[] {
  return file ? parseJson(addedRules, String(file), ADDED_RULES_FILE).rules : [];
}

async function reporting(work: (report: SiteReport) => Promise<void>): Promise<SiteReport> {
  const report: SiteReport = { notes: [], warnings: [] };
  await work(report).catch((error: unknown) => report.warnings.push(messageOf(error).slice(0, 1000)));
  return report;
}

/** The interface that has the proxy's address, if its name resolves yet, and that of the default route. */
async function interfacesFor(fqdn: string): Promise<{ named?: string; routed?: string }> {
  const holderOf = (addresses: (string | undefined)[]): string | undefined =>
    Object.entries(networkInterfaces()).find(([, own]) =>
      own?.some(({ address, internal }) => !internal && addresses.includes(address)),
    )?.[0];
  return {
    named: holderOf(await addressesOf(fqdn)),
    routed: holderOf([await addressToward()]),
  };
}
