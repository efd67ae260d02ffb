import type { Engine } from '../../adapters/engine/engine';
import { productOf } from '../../adapters/engine/facts';
import { describeRules } from '../../model/nodes/firewall';
import { BOOT_UNIT, CERTIFICATES_DIRECTORY, WORKER_CONTAINER } from '../../model/sites/engine';
import { HelperContainers } from '../containers/helper-containers';
import { ADDED_RULES_FILE, rulesIn } from '../host/firewall';
import { changeFirewall } from '../host/firewall-commands';

const REMOVE_UNIT = `[ -e "/host$1" ] || exit 0
host systemctl disable --now "$(basename "$1")"
rm "/host$1"
host systemctl daemon-reload
echo removed`;

/** Removes all that Beachhead has put on this host, and names each thing. */
export async function uninstall(engine: Engine, { keepImages }: { keepImages: boolean }): Promise<string[]> {
  const removed = (await engine.container(WORKER_CONTAINER)) ? await restoreHost(engine) : [];
  for (const { name } of await engine.ourContainers()) {
    await engine.removeContainer(name);
    removed.push(`container ${name}`);
  }
  for (const volume of await engine.ourVolumes()) {
    await engine.removeVolume(volume);
    removed.push(`volume ${volume.name}`);
  }
  for (const { reference } of keepImages ? [] : await engine.images.ours())
    if (await engine.images.remove(reference)) removed.push(`image ${reference}`);
  return removed;
}

/** This needs the worker's volume and image, so it comes before their removal. */
async function restoreHost(engine: Engine): Promise<string[]> {
  // A running worker could create again what is removed.
  await engine.stop(WORKER_CONTAINER);
  const helpers = new HelperContainers(engine);
  const rules = rulesIn(
    await engine.readSmallFile(WORKER_CONTAINER, `${CERTIFICATES_DIRECTORY}/${ADDED_RULES_FILE}`),
  );
  await changeFirewall(helpers, 'remove', rules);
  const removed = rules.length > 0 ? [`the rules for ${describeRules(rules)}`] : [];
  if (
    (await productOf(engine)).kind === 'podman' &&
    (await helpers.runOnHost('remove the unit', REMOVE_UNIT, BOOT_UNIT))
  )
    removed.push(`unit ${BOOT_UNIT}`);
  return removed;
}
