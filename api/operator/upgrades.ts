import { asTargets } from '../../model/fleet/confinement';
import { chosenNodes } from '../../services/fleet/upgrades';
import { scopeOf } from './access';
import { noteInAudit } from './audit-details';
import type { OperatorParts } from './routes';
import type { Starters } from './starting';

export function upgradeStarters({ overview }: OperatorParts): Starters {
  return {
    async upgradeFleet(form, { start, request }) {
      const scope = scopeOf(request);
      for (const name of form.nodes ?? []) scope.require({ kind: 'node', name });
      const chosen = await chosenNodes(overview, form, scope);
      noteInAudit(request, { sites: chosen });
      if (scope.selector === undefined) return start(form);
      return start({ ...form, all: false, selector: undefined, nodes: asTargets(scope, 'node', chosen) });
    },
  };
}
