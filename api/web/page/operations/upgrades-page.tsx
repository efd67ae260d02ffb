import type { JSX } from 'preact';
import type { SystemsPage } from '../../../../model/fleet/systems';
import type { ImageView } from '../../../../model/views';
import { addressOf, withQuery } from '../data/addresses';
import { useLive } from '../data/live';
import { Actions } from '../forms/actions';
import { Card, Heading } from '../kit/layout';
import { Loaded } from '../kit/notices';
import { Prose } from '../kit/prose';
import { Table } from '../kit/table';
import { capitalised, counted } from '../kit/words';
import { Operations } from './operations-page';
import { UPGRADE_ALL, UPGRADE_SOME } from './upgrade';

const PROBLEM = 'image-behind';

export function UpgradesPage(): JSX.Element {
  const images = useLive<ImageView[]>('/images', { every: 30_000 });
  const groups = useLive<SystemsPage>(withQuery('/systems', { problem: PROBLEM, limit: '1' })).value
    ?.problems;
  const behind = (kind: string): JSX.Element | string | undefined => {
    const count = groups?.find((each) => each.kind === kind && each.code === PROBLEM)?.count;
    if (count === undefined) return groups && 'None';
    return <a href={addressOf('systems', '', { kind, problem: PROBLEM })}>{counted(count, kind)}</a>;
  };
  return (
    <>
      <Heading
        title="Upgrades"
        about="Sites are upgraded to the server's images: a canary first, and then waves."
      >
        <Actions of={[UPGRADE_SOME, UPGRADE_ALL]} primary={UPGRADE_ALL.id} />
      </Heading>
      <Card title="The server's images">
        <Loaded from={images}>
          {(rows) => (
            <Table
              rows={rows}
              empty={<Prose of={'It has none yet. Build and upload them with "beachhead image push".'} />}
              columns={{
                For: ({ role }) => capitalised(role),
                Image: ({ reference }) => reference,
                Behind: ({ role }) => behind(role),
              }}
            />
          )}
        </Loaded>
      </Card>
      <h2>History</h2>
      <Operations of={{ type: 'upgradeFleet' }} />
    </>
  );
}
